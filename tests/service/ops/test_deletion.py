import pytest
from sqlalchemy import select

from hexrig.values.durations import DAY_S
from hexrig_service.ops import deletion
from hexrig_service.store.schema.change_tables import outcomes
from tests.evidence import SIGNAL
from tests.service.nightly.nights import put, sweep

SOCS = ["SM8550", "SM8650"]


def run(bench, output=SIGNAL, **fields):
    job = bench.submit(**{"fresh": True} | fields)
    for _ in range(2):
        bench.work(lambda target: output)
        bench.pass_time(0)
    return job


def marks(bench):
    names = ("job_id", "soc", "verdict", "is_standing", "is_new", "flaky", "is_overtaken", "last_failure")
    with bench.service.database.read() as tx:
        return sorted(map(tuple, tx.all(select(*(outcomes.c[name] for name in names)))))


def test_all_that_stood_before_a_deleted_job_stands_again(bench, monkeypatch):
    monkeypatch.setattr(deletion, "CELLS_AT_ONCE", 1)
    run(bench, socs=SOCS)
    before, rows = (marks(bench), bench.get("/results"), bench.get("/faults")), bench.all_rows()

    mistake = run(bench, -SIGNAL, socs=[*SOCS, "SM8750"], baseline="sdk:2.51.0", labels={"a": "b"})
    failures = bench.results(mistake)
    bench.post(f"/results/{failures[0]['id']}/triage")
    bench.work(lambda target: -SIGNAL)
    assert bench.job(mistake)["follow_ups"]
    assert bench.get("/faults")["items"]
    assert any(result["flaky"] for result in bench.get("/results", all_runs=True)["items"])

    assert bench.http.delete(f"/jobs/{mistake}").status_code == 204
    assert (marks(bench), bench.get("/results"), bench.get("/faults")) == before
    for table in ("steps", "attempts", "observations", "labels", "triages", "job_tallies"):
        assert bench.all_rows()[table] == rows[table], table
    assert len(bench.get("/jobs")["items"]) == 1
    assert "was deleted" in bench.http.get(f"/jobs/{mistake}/gate").text
    assert bench.http.get(f"/results/{failures[0]['id']}").status_code == 404
    assert bench.results(run(bench))[0]["id"] > failures[-1]["id"], "no id is given out twice"


def test_deleting_a_job_in_the_middle_marks_the_later_ones_anew_and_keeps_what_they_reused(bench):
    mistake = run(bench, -SIGNAL)
    (fault,) = bench.get("/faults")["items"]
    (later,) = bench.results(run(bench, fresh=False))
    assert (later["reused"], marks(bench)[-1][4]) == (True, False)
    bench.http.delete(f"/jobs/{mistake}")
    assert marks(bench)[-1][3:5] == (True, True)
    assert bench.http.get(f"/results/{later['id']}/repro.zip").is_success
    assert [(each["id"], each["result"]) for each in bench.get("/faults")["items"]] == [(fault["id"], later["id"])]


def test_interrupted_deletion_shows_nothing_of_the_job_and_the_scheduler_ends_it(bench, monkeypatch):
    monkeypatch.setattr(deletion, "CELLS_AT_ONCE", 1)
    monkeypatch.setattr(deletion, "IN_REQUEST_S", 0)
    job = run(bench, -SIGNAL, socs=SOCS)
    assert bench.http.delete(f"/jobs/{job}").status_code == 202
    assert (len(marks(bench)), bench.http.get(f"/jobs/{job}/gate").status_code) == (1, 404)
    bench.restart()
    deletion.go_on(bench.service)
    assert (marks(bench), bench.http.delete(f"/jobs/{job}").status_code) == ([], 204)


def test_only_an_admin_deletes_and_only_a_job_that_has_ended(bench):
    job = bench.submit()
    assert "cancel it first" in bench.http.delete(f"/jobs/{job}").text
    bench.post(f"/jobs/{job}/cancel")
    submitter = bench.token("submit_code")
    assert bench.http.delete(f"/jobs/{job}", headers=submitter).status_code == 403
    assert bench.http.post("/jobs/prune", json={"older_than_days": 1}, headers=submitter).status_code == 403
    assert job not in bench.http.post(f"/ui/jobs/{job}/delete").text
    assert bench.get("/jobs")["items"] == []


@pytest.mark.parametrize("dry_run", [True, False])
def test_pruning_takes_only_old_jobs_of_which_nothing_is_in_use(bench, dry_run):
    superseded, partly_standing = run(bench), run(bench, socs=SOCS)
    triaged = run(bench, -SIGNAL, cases=["op/mul/rank0"])
    triage = bench.post(f"/results/{bench.results(triaged)[0]['id']}/triage")
    bench.post(f"/triages/{triage['id']}/cancel")
    put(bench)
    remembered = sweep(bench)["jobs"][0]["id"]
    bench.pass_time(10 * DAY_S)
    young, latest = (run(bench, cases=["op/mul/scalar", "op/mul/rank0"]) for _ in range(2))
    before = bench.get("/results")

    assert bench.post("/jobs/prune", {"older_than_days": 9, "dry_run": dry_run}) == {"jobs": [superseded], "cells": 1}
    deletion.go_on(bench.service)
    assert bench.http.get(f"/jobs/{superseded}").is_success == dry_run
    assert all(map(bench.results, (partly_standing, triaged, remembered, young, latest)))
    assert bench.get("/results") == before
