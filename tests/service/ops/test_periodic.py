import itertools
import threading
from datetime import UTC, datetime, timedelta

from celery import Celery

from hexrig_service.ops import periodic


def test_beat_goes_on_after_a_failure_and_while_the_wall_clock_runs_back(bench, monkeypatch):
    hours, rounds, stop = itertools.count(), itertools.count(1), threading.Event()

    def failing(service, was_away):
        if next(rounds) == 3:
            stop.set()
        raise RuntimeError("it broke")

    monkeypatch.setattr(Celery, "now", lambda app: datetime.now(UTC) - timedelta(hours=next(hours)))
    monkeypatch.setattr(periodic, "tidy", failing)
    monkeypatch.setattr(periodic, "INTERVAL_S", 0.02)
    beat = threading.Thread(target=periodic.run_scheduler, args=(bench.service, stop))
    beat.start()
    went_on = stop.wait(60)
    stop.set()
    beat.join()
    assert went_on
