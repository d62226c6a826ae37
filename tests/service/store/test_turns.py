"""What must wait for the write lock, and how much is done in one turn."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

from hexrig_service.queue import jobs, steps, unserved
from hexrig_service.store import database
from hexrig_service.submit import submission
from tests.service.phone_rack import Rack
from tests.waiting import wait_for

FIVE_SOCS = ["SM8450", "SM8550", "SM8650", "SM8750", "SM8850"]


@pytest.fixture
def turns(bench):
    taken = []
    bench.service.database.turn_watchers.append(lambda *seconds: taken.append(seconds))
    return taken


def is_on_postgresql(bench):
    return bench.service.database.engine.name == "postgresql"


def test_empty_claims_take_no_turn_and_on_postgresql_nor_do_heartbeats(bench, turns):
    rack = Rack(bench, "a")
    bench.submit()
    lease = bench.claim()
    turns.clear()
    assert (bench.claim(), rack.claim("a"), turns) == (None, None, [])
    bench.service.database.clock_offset_s += 0.9 * bench.service.settings.lease_period_s
    bench.post(f"/leases/{lease.id}/heartbeat", {"token": lease.token})
    assert len(turns) == (not is_on_postgresql(bench))
    bench.pass_time(0.2 * bench.service.settings.lease_period_s)
    bench.release(lease)
    assert "hexrig_write_lock_hold_seconds_count" in bench.http.get("/metrics").text


def test_job_times_out_and_is_cancelled_a_few_cells_in_each_turn(bench, monkeypatch):
    monkeypatch.setattr(unserved, "ENDED_AT_ONCE", 2)
    monkeypatch.setattr(steps, "CANCELLED_AT_ONCE", 2)
    job = bench.submit(socs=FIVE_SOCS, queue_timeout_s=1)
    bench.service.database.clock_offset_s += 2
    judged = []
    while bench.service.database.in_turns(unserved.end_overdue, for_s=0):
        judged.append(bench.job(job)["verdicts"]["infra_error"])
    assert (judged, bench.job(job)["state"], len(bench.results(job))) == ([2, 4], "finished", 5)

    bench.post(f"/jobs/{bench.submit(socs=FIVE_SOCS)}/cancel")
    assert (sum("queued" in row for row in bench.all_rows()["steps"]), bench.claim()) == (3, None)
    assert not bench.service.database.in_turns(jobs.finish_cancelling)
    assert not any("queued" in row for row in bench.all_rows()["steps"])


def test_large_job_is_written_before_its_turn_and_a_key_still_makes_one(bench, monkeypatch):
    monkeypatch.setattr(submission, "LARGE_JOB_CELLS", 2)
    bench.post(f"/jobs/{bench.submit()}/cancel")
    request = {"cases": ["op/mul/scalar"], "precisions": ["fp16"], "socs": FIVE_SOCS, "concurrency_group": "pr"}
    written = []

    def note(connection, cursor, statement, *rest):
        written.extend(["steps"] * statement.startswith("INSERT INTO steps"))

    event.listen(bench.service.database.engine, "after_cursor_execute", note)
    with ThreadPoolExecutor(2) as pool:
        with bench.service.database.write():
            sent = [pool.submit(bench.http.post, "/jobs", json=request, headers={"Idempotency-Key": "k"}) for _ in "ab"]
            if is_on_postgresql(bench):
                wait_for(lambda: len(written) == 2, "both to write their rows")
                assert len(bench.get("/jobs")["items"]) == 1
        (job,) = {each.result().json()["id"] for each in sent}
    assert len(bench.get("/jobs")["items"]) == 2
    bench.work()
    assert bench.job(job)["verdicts"] == {"pass": 5}


def test_service_whose_writes_are_stalled_is_not_ready(bench, monkeypatch):
    monkeypatch.setattr(database, "STALLED_S", 0)
    with bench.service.database.write():
        (waiter := threading.Thread(target=bench.announce_worker)).start()
        wait_for(lambda: "for its turn" in bench.http.get("/readyz").text, "the service to say so")
    waiter.join()
    assert bench.http.get("/readyz").is_success
