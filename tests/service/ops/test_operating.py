"""Logs, metrics, readiness, and a service whose own parts fail."""

import json
import logging

from prometheus_client.parser import text_string_to_metric_families

from hexrig.runtime.logs import JsonLines, TextLines
from hexrig_service.ops.periodic import Absence, tidy


def metrics(bench):
    families = text_string_to_metric_families(bench.http.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_follow_the_lab(bench):
    assert metrics(bench)["hexrig_scheduler_up",] == 0
    assert "No scheduler" in bench.http.get("/").text
    bench.announce_worker(slots=3)
    job = bench.submit(precisions=["fp16", "8a8w"])
    lease = bench.claim()
    bench.pass_time(5)
    before = metrics(bench)
    assert (before["hexrig_jobs", "running"], before["hexrig_queued_steps", "worker"]) == (1, 1)
    assert (before["hexrig_held_leases",], before["hexrig_worker_slots",], before["hexrig_scheduler_up",]) == (1, 3, 1)
    assert before["hexrig_oldest_job_seconds",] >= 5
    bench.release(lease)
    bench.work()
    bench.job(job)
    after = metrics(bench)
    assert (after["hexrig_jobs", "running"], after["hexrig_recent_results", "pass"]) == (0, 2)
    assert after["hexrig_request_seconds_count", "GET", "/jobs/{job_id}", "200"] >= 1
    assert not [key for key in after if job in str(key)]


def test_log_follows_a_cell_by_its_job_and_says_nothing_of_what_was_rolled_back(bench, caplog):
    with caplog.at_level(logging.INFO, "hexrig_service"):
        assert bench.http.post("/jobs", json={"cases": ["op/mul/scalar"], "baseline": "sdk:2.47"}).status_code == 422
        job = bench.submit()
        bench.release(bench.claim(), fault="the disk is full")
        bench.work()
    cell = bench.results(job)[0]["id"]
    lines = [json.loads(JsonLines().format(record)) for record in caplog.records if getattr(record, "job", None)]
    assert [(line["message"], line["job"], line.get("cell")) for line in lines] == [
        ("job accepted", job, None),
        ("lease granted", job, None),
        ("attempt failed", job, cell),
        ("lease granted", job, None),
        ("cell judged", job, cell),
        ("job finished", job, None),
    ]


def test_users_text_cannot_forge_a_line_of_the_log():
    record = logging.makeLogRecord({"msg": "a fault\nWARNING forged", "case": "a\nb"})
    assert TextLines().format(record) == 'a fault\\nWARNING forged case="a\\nb"'
    assert "\n" not in JsonLines().format(record)


def test_no_work_is_given_out_while_the_disk_is_full_and_the_job_says_why(bench):
    job = bench.submit()
    assert bench.get("/readyz") == {"status": "ready"}
    bench.restart(min_free_mb=2**40)
    bench.pass_time(0)
    assert (bench.claim(), bench.http.get("/readyz").status_code) == (None, 503)
    assert "disk" in bench.job(job)["waiting"][0]
    assert "Work is halted" in bench.http.get("/").text
    bench.restart(min_free_mb=0)
    bench.work()
    (result,) = bench.results(job)
    assert bench.attempts(result["id"]) == [("compile", "observed"), ("execute", "observed")]


def test_lease_gets_one_periods_grace_after_the_database_was_away(bench):
    bench.submit()
    lease, absence = bench.claim(), Absence(lambda: bench.service.database.clock_offset_s)

    def is_held_after(*gaps_s):
        for gap_s in gaps_s:
            bench.service.database.clock_offset_s += gap_s
            tidy(bench.service, absence)
        return bench.http.post(f"/leases/{lease.id}/heartbeat", json={"token": lease.token}).is_success

    assert [is_held_after(0, 100), is_held_after(*[4] * 8)] == [True, False]
