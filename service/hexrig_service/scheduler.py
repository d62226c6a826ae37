"""The periodic jobs, on Celery's beat.

They need the database, which workers do not have, so beat runs them in its own process. They are safe to
run from two schedulers at once.
"""

import threading

from celery import Celery
from celery.beat import Scheduler

from hexrig_service import incidents, leases, phones, triage, unserved
from hexrig_service.service import Service

TIDY_INTERVAL_S = 1.0


def tidy(service: Service) -> None:
    """Give expired work out again, and end the work that nobody has come for."""
    with service.database.write() as tx:
        leases.expire_overdue(tx)
        phones.follow_clock(tx)
        incidents.void_overdue(tx)
        unserved.end_overdue(tx)
    triage.advance(service)
    service.dispatcher.nudge()


def run_scheduler(service: Service, stop: threading.Event) -> None:
    with service.database.write() as tx:
        leases.grant_grace(tx, service.settings.lease_period_s)
    app = Celery("hexrig-scheduler", broker="memory://", set_as_current=False, fixups=[])
    app.conf.update(task_always_eager=True, task_eager_propagates=True, task_ignore_result=True, result_expires=None)

    def tidy_up() -> None:
        tidy(service)

    app.task(name="hexrig.tidy", shared=False)(tidy_up)
    app.conf.beat_schedule = {"tidy": {"task": "hexrig.tidy", "schedule": TIDY_INTERVAL_S}}
    beat = Scheduler(app, max_interval=TIDY_INTERVAL_S)
    while not stop.wait(beat.tick()):
        pass
