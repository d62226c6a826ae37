"""Runs the scheduler's periodic jobs, on Celery's beat.

They need the database, which workers do not have, so beat runs them in its own process. They are safe to
run from two schedulers at once. Each has a thread, as has each webhook, so none waits for another.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from celery import Celery
from celery.beat import Scheduler
from celery.schedules import schedule
from sqlalchemy.exc import OperationalError

from hexrig_service import triage
from hexrig_service.faults import hunts
from hexrig_service.lab import phones, presence
from hexrig_service.nightly import advancing, sending
from hexrig_service.ops import deletion, retention
from hexrig_service.queue import incidents, jobs, leases, unserved
from hexrig_service.service import Service
from hexrig_service.store.storage import StorageAwayError
from hexrig_service.submit import follow_ups
from hexrig_service.work import large_runs, leasing

INTERVAL_S = 1.0
RETENTION_INTERVAL_S = 6 * 3600.0
FIRST_RETENTION_AFTER_S = 600.0
MAX_SILENCE_S = 5.0
STOP_TIMEOUT_S = 2.0

log = logging.getLogger(__name__)


def tidy(service: Service, was_away: Callable[[], bool]) -> None:
    """Gives expired work out again, ends the work that nobody has come for, and wakes idle workers."""
    halt = service.artifacts.problem()
    with service.database.write() as tx:
        if was_away():
            leases.grant_grace(tx, service.settings.lease_period_s)
        presence.announce_scheduler(tx, halt)
        leasing.expire_overdue(tx)
        phones.follow_clock(tx)
        incidents.void_overdue(tx)
    for work in (unserved.end_overdue, jobs.finish_cancelling):
        service.database.in_turns(work, for_s=INTERVAL_S)
    # An earlier wake-up may have been lost, or have gone to a worker that cannot do the work.
    service.dispatcher.nudge()
    service.settings.note_alive()


def move_on(service: Service) -> None:
    """Starts the follow-ups that are due, and moves the open triages on."""
    follow_ups.advance(service)
    triage.advance(service)


class Absence:
    """Tells when the last round was long ago: the scheduler has just started, or the database was away."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last_round = -math.inf

    def __call__(self) -> bool:
        """Notes a round, and tells whether the one before it was long ago."""
        before, self._last_round = self._last_round, self._clock()
        return self._last_round - before > MAX_SILENCE_S


class _Lanes:
    """Runs work in threads, never two of one name at a time."""

    def __init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}

    def start(self, name: str, work: Callable[[], None]) -> None:
        def logged() -> None:
            try:
                work()
            except OperationalError as error:
                log.warning("the periodic job %r waits for the database: %s", name, error.orig)
            except StorageAwayError as error:
                log.warning("the periodic job %r waits: %s", name, error)
            except Exception:
                log.exception("the periodic job %r failed", name)

        if name not in self._threads or not self._threads[name].is_alive():
            thread = threading.Thread(target=logged, name=name, daemon=True)
            thread.start()
            self._threads[name] = thread

    def join(self) -> None:
        """Waits a short time for the threads to end.

        What is cut short has committed nothing, and is done again after the next start.
        """
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for thread in list(self._threads.values()):
            thread.join(max(0, deadline - time.monotonic()))


def _steady_now() -> datetime:
    # By the wall clock, beat would stand still for as long as that was set back.
    return datetime.fromtimestamp(time.monotonic(), UTC)


def run_scheduler(service: Service, stop: threading.Event, fires_schedules: bool = True) -> None:
    """Runs the periodic jobs every second, until `stop` is set."""
    lanes, retention_due = _Lanes(), time.monotonic() + FIRST_RETENTION_AFTER_S

    def free_artifacts() -> None:
        nonlocal retention_due
        if service.settings.keep_artifacts_days and time.monotonic() >= retention_due:
            retention_due = time.monotonic() + RETENTION_INTERVAL_S
            retention.free_old_artifacts(service, service.settings.keep_artifacts_days)

    def deliver() -> None:
        for webhook in sending.webhooks_with_due_deliveries(service):
            lanes.start(f"webhook {webhook}", partial(sending.send_due, service, webhook))

    periodic: dict[str, Callable[[], None]] = {
        "tidy": partial(tidy, service, Absence()),
        "move on": partial(move_on, service),
        "judge": partial(large_runs.judge_all, service),
        "delete": partial(deletion.go_on, service),
        "hunt": partial(hunts.advance, service),
        "free artifacts": free_artifacts,
        "sweep": partial(advancing.advance_sweeps, service),
        "deliver": deliver,
    }
    if fires_schedules:
        periodic["fire"] = partial(advancing.fire_schedules, service)

    def start(name: str) -> None:
        lanes.start(name, periodic[name])

    app = Celery("hexrig-scheduler", broker="memory://", set_as_current=False, fixups=[])
    app.conf.update(task_always_eager=True, task_eager_propagates=True, task_ignore_result=True, result_expires=None)
    app.task(name="hexrig.periodic", shared=False)(start)
    app.conf.beat_schedule = {
        name: {"task": "hexrig.periodic", "args": (name,), "schedule": schedule(INTERVAL_S, nowfun=_steady_now)}
        for name in periodic
    }
    beat = Scheduler(app, max_interval=INTERVAL_S)
    while not stop.wait(beat.tick()):
        pass
    lanes.join()
