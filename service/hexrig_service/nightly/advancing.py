"""Fires schedules and moves sweeps on, for the scheduler. Whatever one of them raises, the others go on."""

import logging
from contextlib import suppress
from functools import partial

from hexrig.compare.news import Memory, NewsDesk, new_problems
from hexrig.errors import InputError
from hexrig.findings import TriageRequest
from hexrig.job import JobState
from hexrig.sweep import NewsItem, NewsKind, Sweep, SweepState, headline
from hexrig_service import triage
from hexrig_service.faults import hunts, register
from hexrig_service.nightly import deliveries, fault_news, launching, schedules, sweeps
from hexrig_service.nightly.gathering import gather
from hexrig_service.queue import jobs
from hexrig_service.queue.job_creation import OWN_TABLES
from hexrig_service.service import OUTAGES, Service
from hexrig_service.store.database import OvertakenError, Transaction

MAX_TRIAGES = 10

log = logging.getLogger(__name__)


def fire_schedules(service: Service) -> None:
    """Starts a sweep of each schedule that is due, or that has a new toolchain."""
    with service.database.read() as tx:
        names = schedules.needing_attention(tx)
    for name in names:
        try:
            with service.database.write() as tx:
                schedules.fire(service, tx, name)
        except Exception:
            log.exception("the schedule %s could not fire", name)


def advance_sweeps(service: Service) -> None:
    """Moves each active sweep on: it submits the jobs, confirms new failures, or ends the sweep with its news."""
    with service.database.read() as tx:
        active = sweeps.active(tx)
    for sweep in reversed(active.values()):
        try:
            _advance(service, sweep)
        except Exception:
            log.exception("the sweep %s could not be moved on, and will be tried again", sweep.id)


def _advance(service: Service, sweep: Sweep) -> None:
    try:
        (_launch if sweep.state.is_starting else _conclude)(service, sweep)
    except InputError as error:
        _fail(service, sweep, str(error))
    except OUTAGES:
        raise
    except Exception as error:
        # Left as it is, it would hold up its schedule for good.
        log.exception("the sweep %s failed", sweep.id)
        _fail(service, sweep, f"the scheduler failed with {type(error).__name__}; see its log")


def _is_unmoved(tx: Transaction, sweep: Sweep) -> bool:
    """Tells whether a sweep is still as it was read. Another scheduler, or a user, may have moved it on."""
    return sweeps.view(tx, sweep.id) == sweep


def _launch(service: Service, sweep: Sweep) -> None:
    if sweep.state is SweepState.QUEUED:
        launching.store_ahead(service, sweep)
    with suppress(OvertakenError), service.database.write_new(OWN_TABLES, partial(_is_unmoved, sweep=sweep)) as tx:
        launching.launch(service, tx, sweep)


def _conclude(service: Service, sweep: Sweep) -> None:
    """Ends a sweep whose jobs have ended, or first has its new failures confirmed.

    Comparing takes too long for a writer's turn, so it is done on a snapshot.
    """
    with service.database.read() as tx:
        rows = [jobs.find(tx, job_id) for job_id in sweep.job_ids]
        cancelled = next((row for row in rows if row.state == JobState.CANCELLED), None)
        if not _is_unmoved(tx, sweep) or not (cancelled or all(row.state == JobState.FINISHED for row in rows)):
            return
        if cancelled and cancelled.reason:
            raise InputError(cancelled.reason)
        if sweep.hunt and not cancelled and hunts.find(tx, sweep.hunt).ended_at is None:
            return
        memory = schedules.memory_of(tx, sweep.schedule)
        desk = None if cancelled else gather(tx, service.artifacts, sweep, memory)
    if desk and not desk.unconfirmed:
        register.catch_up(service)
    with suppress(OvertakenError), service.database.write_new(OWN_TABLES, partial(_is_unmoved, sweep=sweep)) as tx:
        if desk and desk.unconfirmed:
            launching.confirm(tx, sweep, desk.unconfirmed)
            return
        tx.take_turn()
        if desk is None:
            sweeps.cancel(tx, sweep.id, "One of its jobs was cancelled.")
        else:
            _finish(service, tx, sweep, desk, memory)


def _finish(service: Service, tx: Transaction, sweep: Sweep, desk: NewsDesk, memory: Memory) -> None:
    problems = [*sweep.left_out.values(), *fault_news.hunt_problems(tx, sweep)]
    news = fault_news.with_faults(tx, sweep, new_problems(problems, memory) + desk.news())
    if sweeps.definition_of(tx, sweep).triage:
        news = _with_triages(service, tx, sweep, news)
    counted = tuple(
        job.model_copy(update={"verdicts": jobs.verdict_counts(tx, jobs.find(tx, job.id).id)}) for job in sweep.jobs
    )
    found = {"jobs": counted, "between_sdks": tuple(desk.between_sdks()), "still_missing": desk.still_missing}
    ended = sweep.model_copy(update=found)
    _end(tx, ended, SweepState.FINISHED, news, Memory(rows=desk.rows, problems=problems))


def _with_triages(service: Service, tx: Transaction, sweep: Sweep, news: list[NewsItem]) -> list[NewsItem]:
    started: dict[int, NewsItem] = {}
    for index, item in enumerate(news):
        cell = next((cell for cell in item.cells if cell.verdict and triage.can_triage(cell.verdict)), None)
        if item.kind.is_new_failure and not item.triage and cell and cell.result and len(started) < MAX_TRIAGES:
            triage_id = triage.start_in(tx, service, cell.result, TriageRequest(), f"schedule:{sweep.schedule}")
            started[index] = item.model_copy(update={"triage": triage_id})
    return [started.get(index, item) for index, item in enumerate(news)]


def _fail(service: Service, sweep: Sweep, reason: str) -> None:
    with service.database.write() as tx:
        if _is_unmoved(tx, sweep):
            sweeps.cancel_jobs(tx, sweep, reason)
            memory = schedules.memory_of(tx, sweep.schedule)
            # It is told each time, or a lab that tests nothing would fall silent.
            news = [NewsItem(kind=NewsKind.PROBLEM, summary=reason)]
            problems = list(dict.fromkeys([*memory.problems, reason]))
            failed = sweep.model_copy(update={"reason": reason})
            _end(tx, failed, SweepState.FAILED, news, memory.model_copy(update={"problems": problems}))


def _end(tx: Transaction, sweep: Sweep, state: SweepState, news: list[NewsItem], memory: Memory) -> None:
    line = headline(news, sweep.still_missing) if state is SweepState.FINISHED else "it could not run"
    deliveries.announce(tx, sweeps.move(tx, sweep, state, news=tuple(news), headline=line))
    schedules.remember(tx, sweep.schedule, memory)
