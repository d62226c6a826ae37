"""Keeps sweeps, the runs of schedules. A schedule has at most one that has not ended.

    queued ─▶ proving ─▶ running ─▶ confirming ─▶ finished    each new failure has been run again
       └─────────┴──────────┴────────────┴──────▶ failed      it could not run
                                         └──────▶ cancelled   somebody cancelled it, or one of its jobs

A sweep's end, its news, the schedule's memory and the deliveries commit together. A cancelled sweep tells nothing
and changes no memory, so what it saw is news of the next.
"""

from typing import Any

from sqlalchemy import Select, func, insert, select, update

from hexrig.errors import NotFoundError
from hexrig.schedule import ScheduleRequest
from hexrig.sweep import Sweep, SweepState, Trigger
from hexrig_service.faults import hunts
from hexrig_service.queue import jobs
from hexrig_service.store.database import Transaction, as_datetime
from hexrig_service.store.schema.nightly_tables import schedules, sweeps

IS_ACTIVE = sweeps.c.state.in_([state for state in SweepState if not state.has_ended])
_NEWEST_FIRST = select(sweeps.c.record).order_by(sweeps.c.id.desc())


def _read(tx: Transaction, query: Select[Any]) -> list[Sweep]:
    return [Sweep.model_validate_json(row.record) for row in tx.all(query)]


def view(tx: Transaction, sweep_id: int) -> Sweep:
    """Gives the sweep with this id, or raises NotFoundError."""
    if not (found := _read(tx, _NEWEST_FIRST.where(sweeps.c.id == sweep_id))):
        raise NotFoundError(f"there is no sweep {sweep_id}")
    return found[0]


def newest(tx: Transaction, schedule: str | None = None, limit: int = 50, offset: int = 0) -> list[Sweep]:
    """Lists the sweeps of one schedule or of all, newest first."""
    query = _NEWEST_FIRST if schedule is None else _NEWEST_FIRST.where(sweeps.c.schedule == schedule)
    return _read(tx, query.limit(limit).offset(offset))


def active(tx: Transaction) -> dict[str, Sweep]:
    """Gives the sweeps that have not ended, by their schedules' names."""
    return {sweep.schedule: sweep for sweep in _read(tx, _NEWEST_FIRST.where(IS_ACTIVE))}


def last_ended(tx: Transaction) -> list[Sweep]:
    """Lists each schedule's latest sweep that has ended, newest first."""
    own = sweeps.alias()
    has_ended = own.c.state.in_([state for state in SweepState if state.has_ended])
    latest = select(func.max(own.c.id)).where(own.c.schedule == schedules.c.name, has_ended).scalar_subquery()
    return _read(tx, _NEWEST_FIRST.where(sweeps.c.id.in_(select(latest).select_from(schedules))))


def definition_of(tx: Transaction, sweep: Sweep) -> ScheduleRequest:
    """Gives a sweep's schedule as it was defined when the sweep started."""
    return ScheduleRequest.model_validate_json(tx.value(select(sweeps.c.definition).where(sweeps.c.id == sweep.id)))


def was_due(tx: Transaction, schedule: str, due_at: float) -> bool:
    """Tells whether one of a schedule's times has already started a sweep."""
    return tx.first(select(sweeps.c.id).where(sweeps.c.schedule == schedule, sweeps.c.due_at == due_at)) is not None


def start(
    tx: Transaction, schedule: str, definition: ScheduleRequest, build: str, trigger: Trigger, due_at: float | None
) -> Sweep:
    """Writes a queued sweep, with its own copy of the schedule's definition."""
    row = {"schedule": schedule, "due_at": due_at, "definition": definition.model_dump_json()}
    sweep = Sweep(
        id=tx.value(insert(sweeps).values(state=SweepState.QUEUED, record="", **row).returning(sweeps.c.id)),
        schedule=schedule,
        trigger=trigger,
        state=SweepState.QUEUED,
        build=build,
        due_at=None if due_at is None else as_datetime(due_at),
        started_at=as_datetime(tx.now),
    )
    return move(tx, sweep, SweepState.QUEUED)


def move(tx: Transaction, sweep: Sweep, state: SweepState, **changes: object) -> Sweep:
    """Stores a sweep in a new state, with these fields changed."""
    ended_at = as_datetime(tx.now) if state.has_ended else None
    sweep = sweep.model_copy(update=changes | {"state": state, "ended_at": ended_at})
    tx.run(update(sweeps).where(sweeps.c.id == sweep.id).values(state=state, record=sweep.model_dump_json()))
    return sweep


def cancel_jobs(tx: Transaction, sweep: Sweep, reason: str) -> None:
    """Cancels those of a sweep's jobs that have not ended, and its hunt."""
    if sweep.hunt:
        hunts.cancel(tx, sweep.hunt, reason)
    for job_id in sweep.job_ids:
        jobs.cancel(tx, jobs.find(tx, job_id), reason)


def cancel(tx: Transaction, sweep_id: int, reason: str = "The sweep was cancelled.") -> Sweep:
    """Cancels a sweep and its jobs, unless it has ended."""
    sweep = view(tx, sweep_id)
    if sweep.state.has_ended:
        return sweep
    cancel_jobs(tx, sweep, reason)
    return move(tx, sweep, SweepState.CANCELLED, reason=reason, headline="cancelled")
