"""Keeps steps, their attempts, and the verdicts that end cells.

    queued ─▶ leased ─▶ done        observed, reused, or out of attempts
       ▲────────┘                   a lab fault, a lost lease, or a release
    leased ─▶ waiting               a run on a phone failed, and `incidents` has yet to say whose fault it was
    leased ─▶ unjudged              its run's outputs are too large to judge within its report
    waiting ─▶ done or queued
    unjudged ─▶ as from leased      the scheduler has judged it
    done ─▶ queued                  a compile step whose files were lost before its cell's run was judged
    any but done ─▶ cancelled       with its job

A cell's steps are compile, execute and, if its case has a metric that the run's holder could not call, score.

Invariants: a cell has at most one open step, and none once it has a verdict. A verdict is written once,
with its step and its row of `outcomes`. Attempts are only appended.
A step that has had a fault is leased by itself.
This module alone changes steps, attempts and verdicts. Nothing here judges, reads artifacts or checks a lease.
"""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, delete, exists, insert, literal, or_, select, update

from hexrig.attempt import AttemptOutcome
from hexrig.cell import RunOn
from hexrig.judging.lab_faults import Observed, infra_error
from hexrig.observation import Executor
from hexrig.result import Diagnostic, Judgement
from hexrig_service.queue import tallies
from hexrig_service.results import outcomes
from hexrig_service.results.cell_facts import CellRow
from hexrig_service.store import events
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow, StepKind, StepRow, columns_of
from hexrig_service.store.schema import attempts, cells, observations, steps, unjudged_runs
from hexrig_service.store.states import MAX_ATTEMPTS, WORKER_QUEUE, StepState

CANCELLED_AT_ONCE = 2000

# Built once: this is the path that every cell takes.
_UPDATE_STEP = update(steps).where(steps.c.cell_id == bindparam("cell"), steps.c.kind == bindparam("step"))
_UPDATE_CELL = update(cells).where(cells.c.id == bindparam("cell"), cells.c.verdict.is_(None))
_INSERT_OBSERVATION = insert(observations).returning(observations.c.id)
_INSERT_ATTEMPT = insert(attempts)
_INSERT_STEP = insert(steps)
_JOB_OF_CELL = select(cells.c.job_id).where(cells.c.id == bindparam("cell"))
# In an index's order, or PostgreSQL may read from the first step on, past all that have ended.
_IN_QUEUES = select(steps.c.cell_id).order_by(steps.c.job_id, steps.c.state, steps.c.queue, steps.c.cell_id)
_STEPS = select(*columns_of(StepRow, steps))
_HELD = _STEPS.where(steps.c.lease_id == bindparam("lease"), steps.c.state == StepState.LEASED)


class Opening(NamedTuple):
    """An execute step to open: its cell, its key for reuse, and whether it joins the lease that compiled it."""

    cell: CellRow
    reuse_key: str | None
    joins_lease: bool


def queue_first(tx: Transaction, job_id: int) -> None:
    """Queues the compile step of every cell of a new job."""
    constants = map(literal, ("compile", WORKER_QUEUE, StepState.QUEUED.value))
    first_steps = select(cells.c.id, cells.c.job_id, *constants).where(cells.c.job_id == job_id)
    tx.run(insert(steps).from_select(["cell_id", "job_id", "kind", "queue", "state"], first_steps))


def take(tx: Transaction, kind: StepKind, cell_ids: Collection[int], lease_id: int) -> None:
    """Puts the queued steps of these cells in a lease."""
    taken = (steps.c.kind == kind) & steps.c.cell_id.in_(cell_ids)
    tx.run(update(steps).where(taken).values(state=StepState.LEASED, lease_id=lease_id))


def set_reuse_keys(tx: Transaction, keys: Mapping[StepRow, str]) -> None:
    """Notes the key under which each step's observation is to be kept for reuse."""
    tx.run_each(_UPDATE_STEP, [_key(step) | {"reuse_key": key} for step, key in keys.items()])


def store_observation(tx: Transaction, observation: Observed, reuse_key: str | None) -> int:
    """Stores an observation, and gives its id. With a key, later jobs can reuse it."""
    facts = observation.model_dump_json(exclude_none=True)
    return int(tx.value(_INSERT_OBSERVATION, {"facts": facts, "reuse_key": reuse_key}))


def complete(tx: Transaction, lease: LeaseRow, observed: Mapping[StepRow, int], outcome: AttemptOutcome) -> None:
    """Ends steps, each with an attempt that names its observation in `observed`.

    Steps come together, since a statement costs more than a row.
    """
    tx.run_each(_INSERT_ATTEMPT, [_attempt(tx, lease, step, outcome, seen) for step, seen in observed.items()])
    done = [_key(step) | {"state": StepState.DONE, "observation_id": seen} for step, seen in observed.items()]
    tx.run_each(_UPDATE_STEP, done)


def open_execute_steps(tx: Transaction, lease: LeaseRow, openings: Iterable[Opening]) -> None:
    """Adds the execute steps of compiled cells, either to the lease or to the queue for workers or for their SoC."""
    rows = [
        {
            "cell_id": cell.id,
            "kind": "execute",
            "job_id": cell.job_id,
            "queue": cell.key.soc if cell.key.run_on is RunOn.DEVICE else WORKER_QUEUE,
            "state": StepState.LEASED if joins_lease else StepState.QUEUED,
            "lease_id": lease.id if joins_lease else None,
            "reuse_key": reuse_key,
        }
        for cell, reuse_key, joins_lease in openings
    ]
    tx.run_each(_INSERT_STEP, rows)


def conclude(tx: Transaction, lease: LeaseRow, judgements: Mapping[int, Judgement]) -> None:
    """Gives a lease's cells these verdicts, but queues the score step of each whose metric has yet to see its run."""
    unscored = {cell for cell, each in judgements.items() if each.accuracy and each.accuracy.awaits_score}
    step = {"kind": "score", "job_id": lease.job_id, "queue": WORKER_QUEUE, "state": StepState.QUEUED}
    tx.run_each(_INSERT_STEP, [step | {"cell_id": cell} for cell in sorted(unscored)])
    give_verdicts(tx, {cell: each for cell, each in judgements.items() if cell not in unscored})


def give_verdicts(tx: Transaction, judgements: Mapping[int, Judgement], reused: bool = False) -> None:
    """Writes the verdicts of cells of one job, and their rows of `outcomes`. `judgements` is by the cell's id."""
    rows = [{"cell": cell} | _verdict_columns(tx, judgement, reused) for cell, judgement in judgements.items()]
    tx.run_each(_UPDATE_CELL, rows)
    _record(tx, judgements, reused)


def _record(tx: Transaction, judgements: Mapping[int, Judgement], reused: bool) -> None:
    if judgements:
        outcomes.record(tx, list(judgements.items()), reused)
        tallies.add(tx, judgements.values(), tx.value(_JOB_OF_CELL, {"cell": next(iter(judgements))}))


def requeue(tx: Transaction, step: StepRow) -> None:
    """Puts a step back in its queue, without using an attempt."""
    _set(tx, step, state=StepState.QUEUED, lease_id=None)


def fail(
    tx: Transaction,
    lease: LeaseRow,
    step: StepRow,
    outcome: AttemptOutcome,
    fault: str,
    observation_id: int | None = None,
    diagnostics: list[Diagnostic] | None = None,
    is_final: bool = False,
) -> None:
    """Records an attempt that failed through the lab's fault, and queues the step again.

    After the last attempt, or one that `is_final` since another would end alike, its cell gets `infra_error` instead.
    """
    tx.run(_INSERT_ATTEMPT, _attempt(tx, lease, step, outcome, observation_id, fault))
    events.tell(tx, "attempt failed", lease.job_id, logging.WARNING, cell=step.cell_id, lease=lease.id, fault=fault)
    if step.faults + 1 < MAX_ATTEMPTS and not is_final:
        _set(tx, step, state=StepState.QUEUED, lease_id=None, faults=step.faults + 1)
    else:
        _set(tx, step, state=StepState.DONE, faults=step.faults + 1)
        give_verdicts(tx, {step.cell_id: infra_error(fault, diagnostics)})


def compile_again(
    tx: Transaction, lease: LeaseRow, run: StepRow, fault: str, observation_id: int | None = None
) -> None:
    """Records a run that failed because its compile step's files are lost, and queues that step again in its place.

    The fault uses an attempt of the compile step, so a store that damages every file ends in `infra_error`.
    """
    tx.run(_INSERT_ATTEMPT, _attempt(tx, lease, run, AttemptOutcome.LAB_FAULT, observation_id, fault))
    events.tell(tx, "attempt failed", lease.job_id, logging.WARNING, cell=run.cell_id, lease=lease.id, fault=fault)
    (compiled,) = tx.rows(StepRow, _STEPS.where(steps.c.cell_id == run.cell_id, steps.c.kind == "compile"))
    if compiled.faults + 1 < MAX_ATTEMPTS:
        tx.run(delete(steps).where(steps.c.cell_id == run.cell_id, steps.c.kind != "compile"))
        _set(tx, compiled, state=StepState.QUEUED, lease_id=None, observation_id=None, faults=compiled.faults + 1)
    else:
        end_waiting(tx, run, infra_error(fault))


def hold(tx: Transaction, step: StepRow, observation_id: int) -> None:
    """Makes a step wait with its observation for a phone's check. Its attempt is appended once the outcome is known."""
    _set(tx, step, state=StepState.WAITING, observation_id=observation_id)


def fail_and_hold(tx: Transaction, lease: LeaseRow, step: StepRow, fault: str, observation_id: int) -> None:
    """Records an attempt as a lab fault, and makes the step wait until `incidents` says what becomes of it."""
    tx.run(_INSERT_ATTEMPT, _attempt(tx, lease, step, AttemptOutcome.LAB_FAULT, observation_id, fault))
    _set(tx, step, state=StepState.WAITING, observation_id=None, faults=step.faults + 1)


def waiting(tx: Transaction, cell_id: int) -> StepRow | None:
    """Gives a cell's step that waits for an incident to be settled, if it has one."""
    query = _STEPS.where(steps.c.cell_id == cell_id, steps.c.state == StepState.WAITING)
    return next(iter(tx.rows(StepRow, query)), None)


def resume(tx: Transaction, step: StepRow) -> None:
    """Queues a waiting step again, since what it met was the lab's fault. Out of attempts, it gets `infra_error`."""
    if step.faults < MAX_ATTEMPTS:
        requeue(tx, step)
    else:
        faults = select(attempts.c.fault).where(attempts.c.cell_id == step.cell_id)
        end_waiting(tx, step, infra_error(tx.value(faults.order_by(attempts.c.id.desc()).limit(1))))


def end_waiting(tx: Transaction, step: StepRow, judgement: Judgement) -> None:
    """Ends a waiting step, and gives its cell this verdict."""
    _set(tx, step, state=StepState.DONE)
    give_verdicts(tx, {step.cell_id: judgement})


def abandon(tx: Transaction, which: ColumnElement[bool], judgement: Judgement, limit: int) -> int:
    """Ends some of one job's queued steps that nobody will take, gives their cells this verdict, and counts them."""
    ids = tx.run(_IN_QUEUES.where(which).limit(limit)).scalars().all()
    if ids:
        tx.run(update(cells).where(cells.c.id.in_(ids)).values(_verdict_columns(tx, judgement, reused=False)))
        _record(tx, dict.fromkeys(sorted(ids), judgement), reused=False)
        _end_queued(tx, ids, StepState.DONE)
    return len(ids)


def cancel_of_jobs(tx: Transaction, job_ids: Collection[int]) -> bool:
    """Cancels the open steps of these cancelled jobs, and tells whether queued ones may be left for another call.

    Those are never leased meanwhile, since their jobs have ended.
    """
    is_theirs = steps.c.job_id.in_(job_ids)
    is_begun = steps.c.state.in_((StepState.LEASED, StepState.WAITING, StepState.UNJUDGED))
    tx.run(delete(unjudged_runs).where(unjudged_runs.c.job_id.in_(job_ids)))
    tx.run(update(steps).where(is_theirs, is_begun).values(state=StepState.CANCELLED))
    queued = _IN_QUEUES.where(is_theirs, steps.c.state == StepState.QUEUED).limit(CANCELLED_AT_ONCE)
    _end_queued(tx, ids := tx.run(queued).scalars().all(), StepState.CANCELLED)
    return len(ids) == CANCELLED_AT_ONCE


def _end_queued(tx: Transaction, cell_ids: Collection[int], state: StepState) -> None:
    tx.run(update(steps).where(steps.c.cell_id.in_(cell_ids), steps.c.state == StepState.QUEUED).values(state=state))


def set_aside(tx: Transaction, lease: LeaseRow, step: StepRow, facts: str | None, reused_id: int | None = None) -> None:
    """Leaves a reported step for the scheduler to judge: its observation as JSON, or the id of one that is reused."""
    row = {"cell_id": step.cell_id, "job_id": step.job_id, "lease_id": lease.id, "kind": step.kind}
    tx.run(insert(unjudged_runs), row | {"facts": facts, "reused_id": reused_id})
    _set(tx, step, state=StepState.UNJUDGED)


def note_judging(tx: Transaction, cell_id: int, tries: int) -> None:
    """Notes how many tries at judging a step that was set aside have begun."""
    tx.run(update(unjudged_runs).filter_by(cell_id=cell_id).values(tries=tries))


def take_back(tx: Transaction, cell_id: int, lease_id: int) -> StepRow | None:
    """Puts a step that was set aside back in its lease, to be ended in this transaction. None if it has gone on."""
    if not tx.run(delete(unjudged_runs).filter_by(cell_id=cell_id, lease_id=lease_id)).rowcount:
        return None
    tx.run(update(steps).filter_by(cell_id=cell_id, state=StepState.UNJUDGED).values(state=StepState.LEASED))
    return held_by(tx, lease_id)[cell_id]


def was_attempted(tx: Transaction, cell_id: int, lease_id: int) -> bool:
    """Tells whether a lease has reported on a cell."""
    in_each = (exists().where(t.c.lease_id == lease_id, t.c.cell_id == cell_id) for t in (attempts, unjudged_runs))
    return bool(tx.value(select(or_(*in_each))))


def held_by(tx: Transaction, lease_id: int) -> dict[int, StepRow]:
    """Gives a lease's unreported steps, by their cells' ids."""
    return {row.cell_id: row for row in tx.rows(StepRow, _HELD, {"lease": lease_id})}


def _set(tx: Transaction, step: StepRow, **values: object) -> None:
    tx.run(_UPDATE_STEP, _key(step) | values)


def _key(step: StepRow) -> dict[str, object]:
    return {"cell": step.cell_id, "step": step.kind}


def _verdict_columns(tx: Transaction, judgement: Judgement, reused: bool) -> dict[str, object]:
    return {
        "verdict": judgement.verdict,
        "executor": judgement.executor,
        "judgement": judgement.model_dump_json(exclude_defaults=True),
        "reused": reused,
        "finished_at": tx.now,
    }


def _attempt(
    tx: Transaction,
    lease: LeaseRow,
    step: StepRow,
    outcome: AttemptOutcome,
    observation_id: int | None,
    fault: str | None = None,
) -> dict[str, object]:
    return {
        "cell_id": step.cell_id,
        "kind": step.kind,
        "lease_id": lease.id,
        "executor": lease.executor if step.kind == "execute" else Executor.NONE,
        "serial": lease.serial,
        "outcome": outcome,
        "fault": fault,
        "observation_id": observation_id,
        "ended_at": tx.now,
    }
