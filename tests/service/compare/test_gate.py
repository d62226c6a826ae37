"""The gate of a stored job: confirmation, filled baselines, known issues and reports."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from hexrig_service.service import Service
from hexrig_service.submit import follow_ups
from tests.evidence import SIGNAL

SOCS = ["SM8550", "SM8650"]
ISSUE = {"case": "op/mul/*", "signature": "mismatch:*", "reason": "reported upstream"}


def right(target):
    return SIGNAL


def wrong(target):
    return -SIGNAL


def wrong_on(soc):
    return lambda target: -SIGNAL if target.soc == soc else SIGNAL


def stage(bench, output=right):
    """Do what is queued, and let the scheduler come by."""
    bench.work(output)
    follow_ups.advance(bench.service)


def with_baseline(bench, output=right, **fields):
    bench.submit(sdks=["2.47.0"], socs=SOCS)
    bench.work(output)
    bench.pass_time(1)
    return bench.submit(baseline="sdk:2.47.0", socs=SOCS, **fields)


def answer(bench, job):
    gate = bench.get(f"/jobs/{job}/gate")
    return gate["exit_status"], [(each["topic"], each["count"]) for each in gate["findings"]]


def follow_ups_of(bench, job):
    return [(each["purpose"], each["cells"]) for each in bench.job(job)["follow_ups"]]


def report(bench, job, form):
    return bench.http.get(f"/jobs/{job}/report", params={"format": form})


def break_the_lab(bench):
    while lease := bench.claim():
        bench.release(lease, fault="a full disk")
    follow_ups.advance(bench.service)


def test_new_failure_is_run_again_before_the_gate_speaks(bench):
    job = with_baseline(bench)
    stage(bench, wrong_on("SM8650"))
    assert (bench.job(job)["state"], follow_ups_of(bench, job)) == ("running", [("confirmation", 1)])
    assert answer(bench, job)[0] == 3
    bench.restart()
    bench.work(wrong)
    assert bench.get(f"/jobs/{job}/wait", timeout_s=60)["state"] == "finished"
    assert answer(bench, job) == (1, [("failing", 1)])

    whole = report(bench, job, "json").json()
    assert [(r["soc"], r["verdict"]) for r in whole["results"]] == [("SM8550", "pass"), ("SM8650", "mismatch")]
    assert [(r["soc"], r["verdict"], r["reused"]) for r in whole["reruns"]] == [("SM8650", "mismatch", False)]
    assert len(bench.get("/jobs")["items"]) == 2
    assert ElementTree.fromstring(report(bench, job, "junit").content).get("failures") == "1"
    rows = csv.DictReader(io.StringIO(report(bench, job, "csv").text))
    assert [(row["base_verdict"], row["verdict"], row["fails_gate"]) for row in rows] == [
        ("pass", "pass", "false"),
        ("pass", "mismatch", "true"),
    ]


def test_failure_that_does_not_come_again_is_shown_as_flaky_and_passes(bench):
    job = with_baseline(bench)
    stage(bench, wrong)
    stage(bench, wrong_on("SM8650"))
    assert answer(bench, job) == (1, [("failing", 1), ("flaky", 1)])
    assert [change["fails_gate"] for change in bench.get(f"/jobs/{job}/changes")["items"]] == [False, True]
    assert ", then pass" in report(bench, job, "markdown").text
    assert len(ElementTree.fromstring(report(bench, job, "junit").content).findall(".//flakyFailure")) == 1


def test_failure_stands_if_the_lab_cannot_run_it_again(bench):
    job = with_baseline(bench)
    stage(bench, wrong)
    break_the_lab(bench)
    assert answer(bench, job) == (1, [("failing", 2)])
    assert "could not run 2 failures again" in bench.get(f"/jobs/{job}/gate")["warnings"][0]


def test_old_failures_and_known_issues_are_not_run_again(bench):
    job = with_baseline(bench, wrong_on("SM8550"), known_issues=[ISSUE | {"soc": "SM8650"}])
    stage(bench, wrong)
    assert (bench.job(job)["state"], follow_ups_of(bench, job)) == ("finished", [])
    assert answer(bench, job) == (0, [("known", 1)])
    assert bench.get(f"/jobs/{job}/gate")["failing_as_before"] == 1

    rerun = bench.post(f"/jobs/{job}/rerun")["id"]
    stage(bench, wrong)
    assert answer(bench, rerun) == (0, [("known", 1)])
    without = bench.submit(baseline="sdk:2.47.0", socs=SOCS, confirm=False, fresh=True)
    bench.work(wrong)
    assert answer(bench, without)[0] == 1


def test_known_issue_announces_its_pass_and_its_expiry(bench):
    passing = bench.submit(known_issues=[ISSUE | {"case": "op/mul/scalar"}])
    bench.work()
    assert answer(bench, passing) == (0, [("resolved", 1)])
    expired = bench.submit(sdks=["2.47.0"], known_issues=[ISSUE | {"expires": "2020-01-31"}])
    bench.work(wrong)
    assert answer(bench, expired) == (1, [("failing", 1)])
    assert "expired on 2020-01-31" in report(bench, expired, "markdown").text


def test_drift_fails_only_when_asked_and_only_if_it_comes_again(bench):
    quiet = with_baseline(bench, lambda _: SIGNAL * 1.0001)
    strict = bench.submit(baseline="sdk:2.47.0", socs=SOCS, fail_on_drift=True)
    stage(bench, lambda _: SIGNAL * 1.001)
    stage(bench, lambda target: SIGNAL * (1.001 if target.soc == "SM8650" else 1.0001))
    assert answer(bench, quiet) == (0, [("drifted", 2)])
    assert answer(bench, strict) == (1, [("failing", 1), ("flaky", 1)])


def test_without_a_baseline_only_failures_that_are_new_to_their_cell_are_confirmed(bench):
    bench.submit(socs=SOCS)
    bench.work(wrong_on("SM8550"))
    job = bench.submit(socs=SOCS, confirm=True, fresh=True)
    stage(bench, wrong)
    stage(bench, wrong)
    assert (follow_ups_of(bench, job), answer(bench, job)) == ([("confirmation", 1)], (1, [("failing", 2)]))


def test_two_services_start_one_confirmation(bench):
    job = with_baseline(bench)
    bench.work(wrong)
    other = Service.open(bench.service.settings)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(follow_ups.advance, [bench.service, other] * 2))
    other.close()
    assert (bench.job(job)["state"], follow_ups_of(bench, job)) == ("running", [("confirmation", 2)])


def test_cancelling_takes_the_follow_up_along_and_leaves_no_answer(bench):
    job = with_baseline(bench)
    stage(bench, wrong)
    bench.post(f"/jobs/{job}/cancel")
    follow_up = bench.job(bench.job(job)["follow_ups"][0]["id"])
    assert (follow_up["state"], follow_up["follow_up_of"], bench.claim()) == ("cancelled", job, None)
    assert answer(bench, job)[0] == 3
    assert ElementTree.fromstring(report(bench, job, "junit").content).get("errors") == "1"


def test_only_the_baselines_missing_cells_are_run_and_then_the_news_again(bench):
    bench.submit(sdks=["2.47.0"], socs=["SM8450"])
    bench.work()
    bench.pass_time(1)
    job = bench.submit(baseline="sdk:2.47", fill_baseline=True, socs=["SM8450", *SOCS], labels={"branch": "fix"})
    stage(bench, lambda target: SIGNAL if target.soc == "SM8450" else -SIGNAL)
    stage(bench, wrong_on("SM8550"))
    stage(bench, wrong)
    assert follow_ups_of(bench, job) == [("baseline", 2), ("confirmation", 1)]
    filled = bench.job(bench.job(job)["follow_ups"][0]["id"])
    assert [(r["soc"], r["sdk"]) for r in bench.results(filled["id"])] == [(soc, "2.47.0") for soc in SOCS]
    assert filled["labels"] == {}
    assert [c["change"] for c in bench.get(f"/jobs/{job}/changes")["items"]] == ["same", "same", "regressed"]
    assert answer(bench, job) == (1, [("failing", 1)])


def test_baseline_of_an_edited_case_is_run_again_on_the_base_build(bench):
    def case(rows):
        return [{"id": "mine", "op": "aten.relu", "args": [{"shape": [rows]}]}]

    bench.post("/builds", {"name": "patched", "kind": "python", "source": "/opt/env/bin/python"})
    bench.submit(cases=case(4))
    bench.work()
    job = bench.submit(cases=case(5), builds=["patched"], baseline="build:1.6.0", fill_baseline=True, fresh=True)
    stage(bench)
    stage(bench, wrong)
    assert answer(bench, job) == (0, [("fixed", 1)])


def test_baseline_that_the_lab_could_not_fill_is_no_answer(bench):
    job = bench.submit(baseline="sdk:2.47.0", fill_baseline=True)
    stage(bench, wrong)
    break_the_lab(bench)
    assert (bench.job(job)["state"], answer(bench, job)) == ("finished", (3, [("unanswered", 1)]))


def test_baseline_whose_toolchain_is_refused_is_bad_input(bench):
    bench.submit()
    job = bench.submit(proven=False, baseline="sdk:2.47.0", fill_baseline=True)
    bench.prove(bench.claim(), {"2.47.0": bench.evidence.failed("lower")})
    stage(bench)
    assert (bench.job(job)["state"], answer(bench, job)[0]) == ("cancelled", 2)
    assert "does not work with QNN SDK 2.47.0" in bench.job(job)["reason"]


def test_baseline_that_cannot_be_filled_says_why(bench):
    bench.post("/builds", {"name": "patched", "kind": "python", "source": "/opt/env/bin/python"})
    for fields, words in [
        ({}, "needs a baseline"),
        ({"baseline": "label:branch=main"}, "names past runs"),
        ({"baseline": "sdk:2.51.0"}, "set against themselves"),
        ({"baseline": "sdk:2.47.0", "builds": ["patched"]}, "add build:patched"),
    ]:
        response = bench.http.post("/jobs", json={"cases": ["op/mul/scalar"], "fill_baseline": True} | fields)
        assert (response.status_code, words in response.json()["detail"]) == (422, True), response.text
    assert bench.get("/jobs")["items"] == []


def test_rerun_does_not_pass_against_its_originals_failure(bench):
    bench.submit(socs=SOCS)
    bench.work()
    bench.pass_time(1)
    job = bench.submit(socs=SOCS, baseline="sdk:2.51.0", fresh=True)
    stage(bench, wrong_on("SM8650"))
    stage(bench, wrong)
    bench.pass_time(1)
    rerun = bench.post(f"/jobs/{job}/rerun", {"only": "failures"})["id"]
    stage(bench, wrong)
    stage(bench, wrong)
    assert (bench.job(rerun)["cells"], answer(bench, rerun)) == (1, (1, [("failing", 1)]))


def test_ambiguous_baseline_ends_the_job_and_is_bad_input(bench):
    bench.submit(sdks=["2.47.0", "2.48.40"], labels={"branch": "main"})
    bench.work()
    job = bench.submit(baseline="label:branch=main")
    stage(bench)
    gate = bench.get(f"/jobs/{job}/gate")
    assert (bench.job(job)["state"], gate["exit_status"]) == ("finished", 2)
    assert "add sdk:2.47.0 or sdk:2.48.40" in gate["headline"]


@pytest.mark.parametrize("form", ["json", "csv", "markdown", "html"])
def test_comparison_is_served_as_a_file(bench, form):
    bench.submit(sdks=["2.47.0", "2.51.0"])
    bench.work(lambda target: SIGNAL if target.sdk == "2.47.0" else -SIGNAL)
    response = bench.http.get("/compare/report", params={"base": "sdk:2.47", "candidate": "sdk:2.51", "format": form})
    assert form in response.headers["content-type"]
    assert response.headers["content-disposition"].startswith("attachment")
    assert ("op/mul/scalar" in response.text, "regressed" in response.text) == (True, True)
