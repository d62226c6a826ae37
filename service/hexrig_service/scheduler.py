"""The periodic jobs, on Celery's beat.

They need the database, which workers do not have, so beat runs them in its own process. They are safe to
run from two schedulers at once. Each has a thread, as has each webhook, so none waits for another.
"""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from celery import Celery
from celery.beat import Scheduler
from celery.schedules import schedule

from hexrig_service import follow_ups, incidents, leases, phones, triage, unserved
from hexrig_service.nightly import advancing, sending
from hexrig_service.service import Service

INTERVAL_S = 1.0
STOP_TIMEOUT_S = 2.0

log = logging.getLogger(__name__)


def tidy(service: Service) -> None:
    """Give expired work out again, and end the work that nobody has come for."""
    with service.database.write() as tx:
        leases.expire_overdue(tx)
        phones.follow_clock(tx)
        incidents.void_overdue(tx)
        unserved.end_overdue(tx)
    follow_ups.advance(service)
    triage.advance(service)
    service.dispatcher.nudge()


class _Lanes:
    """Runs work in threads, never two of one name at a time."""

    def __init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}

    def start(self, name: str, work: Callable[[], None]) -> None:
        def logged() -> None:
            try:
                work()
            except Exception:
                log.exception("the periodic job %r failed", name)

        if name not in self._threads or not self._threads[name].is_alive():
            thread = threading.Thread(target=logged, name=name, daemon=True)
            thread.start()
            self._threads[name] = thread

    def join(self) -> None:
        """What is cut short has committed nothing, and is done again after the next start."""
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for thread in list(self._threads.values()):
            thread.join(max(0, deadline - time.monotonic()))


def _steady_now() -> datetime:
    # By the wall clock, beat would stand still for as long as that was set back.
    return datetime.fromtimestamp(time.monotonic(), UTC)


def run_scheduler(service: Service, stop: threading.Event, fires_schedules: bool = True) -> None:
    with service.database.write() as tx:
        leases.grant_grace(tx, service.settings.lease_period_s)
    lanes = _Lanes()

    def deliver() -> None:
        for webhook in sending.webhooks_with_due_deliveries(service):
            lanes.start(f"webhook {webhook}", partial(sending.send_due, service, webhook))

    periodic: dict[str, Callable[[], None]] = {
        "tidy": partial(tidy, service),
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
