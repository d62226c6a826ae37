"""Starts hunts, moves them on, ends them and reads them.

    queued ─▶ running ─▶ finished     its budget is spent, and what it had confirmed is filed
       └─────────┴─────▶ failed       a toolchain was refused, or the lab gave no answer for a whole round
                 └─────▶ cancelled

Invariants: all of a hunt's state is in its row, so it goes on after a restart. Its budget runs only while it holds a
lease. What it has filed is kept however it ends.
"""

import logging
from math import ceil

from sqlalchemy import exists, insert, select, update

from hexrig.abilities import DRAWING
from hexrig.errors import InputError, NotFoundError
from hexrig.hunt import Hunt, HuntRequest, HuntState
from hexrig.hunting.steering import Steering
from hexrig.job import JobState
from hexrig.reports.phrases import shortened
from hexrig_service import triage
from hexrig_service.faults import fault_view, register, rounds, suspects
from hexrig_service.faults.hunt_progress import Fate, Hunting, Progress, StoredHunt
from hexrig_service.faults.rounds import Harvest, Parents
from hexrig_service.lab import builds_and_sdks, presence, toolchains
from hexrig_service.lab.ability_matching import nobody_able
from hexrig_service.queue import draws, job_view, jobs
from hexrig_service.results import results
from hexrig_service.service import OUTAGES, Service
from hexrig_service.store.database import AnyRow, Transaction, as_datetime
from hexrig_service.store.fields import each_of
from hexrig_service.store.schema import leases
from hexrig_service.store.schema.change_tables import outcomes
from hexrig_service.store.schema.fault_tables import hunts
from hexrig_service.store.states import MAX_ATTEMPTS, LeaseState
from hexrig_service.triage.lifecycle import MAX_TICK_S

# For up to this many slots.
ROUND_SIZE, SLOTS_OF_A_ROUND = 32, 4
MAX_ROUND_SIZE = 1024
TIMES_AS_SLOW_WITH_TWO_BUILDS = 2
# Drawing stops while the rest of the budget is needed for the suspects, at about this much for each.
TRIAGE_S = 10.0
MAX_SHARE_FOR_SUSPECTS = 0.25
# A command's own worker takes this long to announce itself.
WORKERS_START_S = 10
MAX_AIMS_CHARS = 300
BUDGET_SPENT = "the hunt's budget was spent"
_IS_OPEN = hunts.c.state.in_([state for state in HuntState if not state.has_ended])

log = logging.getLogger(__name__)


def start(tx: Transaction, service: Service, request: HuntRequest, submitter: str) -> int:
    """Starts a hunt, and gives its id. A toolchain that was refused is an error."""
    builds = each_of("builds", request.builds or [service.default_build], lambda n: builds_and_sdks.build_named(tx, n))
    sdks = each_of("sdks", request.sdks, lambda text: toolchains.resolve_sdk_for(tx, text, builds))
    toolchains.request(tx, builds, sdks)
    size = min(MAX_ROUND_SIZE, ROUND_SIZE * max(1, ceil(presence.worker_slots(tx) / SLOTS_OF_A_ROUND)))
    size //= TIMES_AS_SLOW_WITH_TWO_BUILDS if len({each.name for each in builds}) > 1 else 1
    row = {
        "submitter": submitter,
        "state": HuntState.QUEUED,
        "request": request.model_copy(
            update={"builds": [each.name for each in builds], "sdks": sdks}
        ).model_dump_json(),
        "progress": Progress(round_size=size).model_dump_json(),
        "steering": Steering().model_dump_json(),
        "created_at": tx.now,
    }
    return int(tx.value(insert(hunts).values(row).returning(hunts.c.id)))


def find(tx: Transaction, hunt_id: int) -> AnyRow:
    """Gives a hunt's row, or raises NotFoundError."""
    if (hunt := tx.first(select(hunts).filter_by(id=hunt_id))) is None:
        raise NotFoundError(f"there is no hunt {hunt_id}")
    return hunt


def cancel(tx: Transaction, hunt_id: int, reason: str = "It was cancelled.") -> None:
    """Cancels a hunt with its jobs and triages, unless it has ended."""
    if (row := find(tx, hunt_id)).ended_at is None:
        _end(StoredHunt(tx, row), HuntState.CANCELLED, reason)


def advance(service: Service) -> None:
    """Moves each open hunt on. The scheduler calls this every second."""
    with service.database.read() as tx:
        open_ones = tx.all(select(hunts).where(_IS_OPEN).order_by(hunts.c.id))
    for row in open_ones:
        try:
            _advance(service, row)
        except OUTAGES:
            raise
        except Exception as error:
            if not isinstance(error, InputError):
                log.exception("the hunt %s failed", row.id)
            reason = (
                str(error)
                if isinstance(error, InputError)
                else f"The scheduler failed with {type(error).__name__}; see its log."
            )
            with service.database.write() as tx:
                if (row := find(tx, row.id)).ended_at is None:
                    _end(StoredHunt(tx, row), HuntState.FAILED, reason)


def _advance(service: Service, row: AnyRow) -> None:
    """Reads what has ended outside the writer's turn, and writes only if nobody has moved the hunt on meanwhile."""
    parents = Parents.of(HuntRequest.model_validate_json(row.request))
    if row.state == HuntState.QUEUED:
        register.catch_up(service)
    with service.database.read() as tx:
        progress, harvest, built_in = StoredHunt(tx, row).progress, None, None
        is_drawing = row.draw or row.drawn
        if progress.open_rounds and not is_drawing and jobs.find(tx, progress.open_rounds[0]).state.has_ended:
            harvest = rounds.harvest(tx, service.artifacts, progress.open_rounds[0], _steering(row))
        if progress.built_in_job and (job := jobs.find(tx, progress.built_in_job)).state.has_ended:
            if job.state is JobState.CANCELLED:
                raise InputError(job.reason or "Its job of built-in cases was cancelled.")
            built_in = {f"{each.precision} {each.case}" for each in results.of_job(tx, job.id)}
    if built_in is not None:
        register.file_results(service, outcomes.c.job_id == job.id)
    with service.database.write() as tx:
        current = find(tx, row.id)
        if current.ended_at is not None or current.progress != row.progress:
            return
        hunting = Hunting(service, tx, current)
        if not hunting.progress.rounds and not (current.draw or current.drawn):
            hunting.progress.built_in_run = suspects.swept_already(hunting)
        if built_in is not None:
            hunting.progress.built_in_job = None
            hunting.progress.built_in_run |= built_in
        hunting.progress.notes = [parents.note] if parents.note else []
        _move_on(hunting, harvest, parents)


def _steering(row: AnyRow) -> Steering:
    return Steering.model_validate_json(row.steering)


def _take(hunting: Hunting, harvest: Harvest) -> None:
    progress = hunting.progress
    progress.open_rounds.remove(harvest.job)
    progress.tried += harvest.tried
    progress.fates.update(harvest.fates)
    progress.suspects += harvest.suspects


def _move_on(hunting: Hunting, harvest: Harvest | None, parents: Parents) -> None:
    row, progress, steering = hunting.row, hunting.progress, None
    if row.failed_draws >= MAX_ATTEMPTS:
        raise InputError(row.reason)
    left_s = hunting.request.budget_s - _charge(hunting)
    if harvest:
        if harvest.problem and harvest.problem != BUDGET_SPENT:
            raise InputError(harvest.problem)
        _take(hunting, harvest)
        steering = harvest.steering
    if left_s <= 0:
        _stop_work(hunting, BUDGET_SPENT)
    elif row.drawn:
        steering = rounds.submit_drawn(hunting, _steering(row))
    suspects.examine(hunting, may_start=left_s > 0)
    is_short = left_s < min(TRIAGE_S * len(progress.suspects), MAX_SHARE_FOR_SUSPECTS * hunting.request.budget_s)
    if left_s > 0 and not (row.draw or is_short) and len(progress.open_rounds) < rounds.OPEN_ROUNDS:
        rounds.order_draw(hunting, steering or _steering(row), parents)
    if steering:
        _change(hunting.tx, row.id, steering=steering.model_dump_json(exclude_defaults=True))
    # What is confirmed is still filed, which may take a run of built-in cases.
    if left_s <= 0 and not progress.open_rounds and not any(each.is_confirmed for each in progress.suspects):
        _end(hunting, HuntState.FINISHED, None)
    elif progress != Progress.model_validate_json(row.progress):
        _change(hunting.tx, row.id, progress=progress.model_dump_json())


def _charge(hunting: Hunting) -> float:
    """Adds the time since the last round to a hunt that is at work, and gives all that it has spent."""
    tx, row = hunting.tx, hunting.row
    its_jobs = [jobs.find(tx, each).id for each in hunting.jobs]
    held = exists().where(leases.c.state == LeaseState.HELD, leases.c.job_id.in_(its_jobs))
    is_triaging = any(each.working_at is not None for each in suspects.open_triages(hunting))
    spent_s: float = row.spent_s
    if row.lease_id is not None or row.drawn or is_triaging or tx.value(select(held)):
        spent_s += min(max(tx.now - (row.working_at or tx.now), 0), MAX_TICK_S)
        _change(tx, row.id, state=HuntState.RUNNING, spent_s=spent_s, working_at=tx.now)
    elif row.working_at is not None:
        _change(tx, row.id, working_at=None)
    return spent_s


def _stop_work(hunting: StoredHunt, reason: str) -> None:
    draws.drop(hunting.tx, hunting.row)
    for job in hunting.progress.open_rounds:
        jobs.cancel(hunting.tx, jobs.find(hunting.tx, job), reason)
    for row in suspects.open_triages(hunting):
        triage.cancel(hunting.tx, row.id)


def _end(hunting: StoredHunt, state: HuntState, reason: str | None) -> None:
    tx, progress = hunting.tx, hunting.progress
    _stop_work(hunting, "its hunt has ended")
    if progress.built_in_job:
        jobs.cancel(tx, jobs.find(tx, progress.built_in_job), "its hunt has ended")
    progress.fates.update([Fate.UNEXAMINED] * len(progress.suspects))
    ended = progress.model_copy(update={"suspects": [], "open_rounds": [], "built_in_job": None, "built_in_run": set()})
    _change(tx, hunting.row.id, state=state, reason=reason, ended_at=tx.now, progress=ended.model_dump_json())


def _change(tx: Transaction, hunt_id: int, **values: object) -> None:
    tx.run(update(hunts).filter_by(id=hunt_id).values(values))


def read(tx: Transaction, hunt_id: int) -> Hunt:
    """Gives a hunt with what it has found so far, or raises NotFoundError."""
    return _view(StoredHunt(tx, find(tx, hunt_id)))


def newest(tx: Transaction, limit: int, offset: int = 0) -> list[Hunt]:
    """Lists the hunts, newest first."""
    rows = tx.all(select(hunts).order_by(hunts.c.id.desc()).limit(limit).offset(offset))
    return [_view(StoredHunt(tx, row)) for row in rows]


def _view(hunting: StoredHunt) -> Hunt:
    tx, row, progress = hunting.tx, hunting.row, hunting.progress
    waiting = [reason for job in hunting.jobs for reason in job_view.of(tx, jobs.find(tx, job)).waiting]
    if row.ended_at is None and tx.now - row.created_at > WORKERS_START_S:
        workers = presence.workers(tx)
        if not any(DRAWING in each.abilities for each in workers):
            waiting = [nobody_able(workers) if workers else toolchains.NO_WORKER]
    steering = _steering(row)
    aims = [f"The builds differ in how they treat {shortened(', '.join(sorted(steering.aims)), MAX_AIMS_CHARS)}."]
    open_count = {"being_examined": len(progress.suspects)} if progress.suspects else {}
    return Hunt(
        id=row.id,
        state=row.state,
        request=hunting.request,
        reason=row.reason if row.ended_at else None,
        notes=tuple(dict.fromkeys([*progress.notes, *(aims if steering.aims else []), *waiting])),
        spent_s=round(row.spent_s, 1),
        tried=progress.tried,
        failures={fate.value: progress.fates[fate] for fate in Fate if progress.fates[fate]} | open_count,
        met=steering.counts(),
        faults=tuple(fault_view.with_ids(tx, progress.faults)),
        created_at=as_datetime(row.created_at),
        ended_at=row.ended_at and as_datetime(row.ended_at),
    )
