"""An upgrade of hexrig alone fails no gate: older rules' results are judged again, and known issues still match."""

import json

import pytest
from sqlalchemy import update

from hexrig.graph import Graph, Node
from hexrig.observation import Blob
from hexrig_service.store.schema import cells
from hexrig_service.store.schema.change_tables import outcomes
from hexrig_service.submit import follow_ups
from tests.evidence import SIGNAL
from tests.service.nightly import nights

FORMER = "mismatch:aten.mul.Tensor:output:sqnr:<10dB"
TODAY = "mismatch:model(op/mul/scalar):output:sqnr:<10dB"


def wrong(target):
    return -SIGNAL


def right(target):
    return SIGNAL


def as_a_model(bench, **facts):
    """An observation of a graph of four ops, which ends in mul."""
    ops = ["input", "aten.conv2d.default", "aten.relu.default", "aten.add.Tensor", "aten.mul.Tensor", "output"]
    nodes = [Node(name=f"n{at}", op=op, inputs=(f"n{at - 1}",) if at else ()) for at, op in enumerate(ops)]
    return bench.evidence.compiled(exported_graph=bench.evidence.blob(Graph(nodes=nodes).model_dump_json()), **facts)


def run(bench, output, compiled=None, **fields):
    job = bench.submit(fresh=True, **fields)
    for _ in range(3):
        bench.work(output, compiled)
        follow_ups.advance(bench.service)
    bench.pass_time(1)
    return job


def store_as_judged_by_older_rules(bench, result, **said):
    said = {"rules_version": 2, "former_signature": None} | said
    with bench.service.database.write() as tx:
        judgement = json.loads(tx.value(cells.select().with_only_columns(cells.c.judgement).filter_by(id=result)))
        tx.run(update(cells).filter_by(id=result).values(judgement=json.dumps(judgement | said)))
        tx.run(update(outcomes).filter_by(result_id=result).values(said))


def old_baseline(bench, output, compiled=None, **said):
    (result,) = bench.results(run(bench, output, compiled, sdks=["2.47.0"]))
    store_as_judged_by_older_rules(bench, result["id"], **said)
    return result["id"]


def outcome(bench, job):
    (change,) = bench.get(f"/jobs/{job}/changes")["items"]
    return bench.get(f"/jobs/{job}/gate")["exit_status"], change["change"]


def test_baseline_that_older_rules_passed_wrongly_is_judged_again_and_stays_as_stored(bench):
    base = old_baseline(bench, wrong, verdict="pass", signature=None)
    job = run(bench, wrong, baseline="sdk:2.47.0")
    assert outcome(bench, job) == (0, "same")
    (change,) = bench.get(f"/jobs/{job}/changes")["items"]
    assert change["notes"] == ["The base is stored as pass, and is mismatch by today's rules."]
    assert bench.get(f"/results/{base}")["verdict"] == "pass"
    for path in ("/compare/gate", "/compare/summary"):
        assert bench.get(path, base="sdk:2.47.0", candidate="sdk:2.51.0")["counts"] == {"same": 1}


def test_real_regression_against_an_older_baseline_still_fails(bench):
    old_baseline(bench, right)
    assert outcome(bench, run(bench, wrong, baseline="sdk:2.47.0")) == (1, "regressed")


def test_regression_is_not_hidden_by_a_failure_that_older_rules_made_up(bench):
    old_baseline(bench, right, verdict="mismatch", signature=FORMER)
    assert outcome(bench, run(bench, wrong, baseline="sdk:2.47.0")) == (1, "regressed")
    assert bench.get("/compare/summary", base="sdk:2.47.0", candidate="sdk:2.51.0")["counts"] == {"regressed": 1}


@pytest.mark.parametrize("artifacts", ["kept", "freed"])
def test_fault_with_a_new_signature_fails_as_before(bench, artifacts):
    own_log = as_a_model(bench, log="only the baseline has this log")
    old_baseline(bench, wrong, own_log, signature=FORMER)
    if artifacts == "freed":
        bench.service.artifacts.storage.remove([Blob.model_validate(own_log.log).digest])
        bench.evidence.artifacts.clear()
        bench.restart()
    job = run(bench, wrong, as_a_model(bench), baseline="sdk:2.47.0")
    assert (bench.results(job)[0]["signature"], outcome(bench, job)) == (TODAY, (0, "same"))


@pytest.mark.parametrize("signature", [FORMER, TODAY])
def test_known_issue_may_name_either_signature(bench, signature):
    bench.post("/known-issues", {"case": "op/*", "signature": signature, "reason": "reported"})
    job = run(bench, wrong, as_a_model(bench))
    run(bench, wrong, as_a_model(bench), sdks=["2.47.0"])
    assert bench.get(f"/jobs/{job}/gate")["exit_status"] == 0
    assert [each["covers"] for each in bench.get("/known-issues")["items"]] == [2]
    assert bench.get("/compare/summary", base="sdk:2.47.0", candidate="sdk:2.51.0")["known"] == 1


@pytest.mark.parametrize(
    ("base_facts", "kept", "expected"),
    [
        ({}, ("layout",), (0, "changed")),
        ({}, (), (1, "regressed")),
        ({"adjustments": ()}, ("layout",), (1, "regressed")),
    ],
)
def test_failure_is_let_through_only_if_the_first_release_did_not_test_the_case_as_it_is(
    bench, base_facts, kept, expected
):
    run(bench, right, bench.evidence.compiled(**base_facts), sdks=["2.47.0"])
    job = run(bench, wrong, bench.evidence.compiled(adjustments=(), kept=kept), baseline="sdk:2.47.0")
    assert outcome(bench, job) == expected
    is_told = any("did not test these cases as they are" in each for each in bench.get(f"/jobs/{job}/gate")["warnings"])
    assert is_told is (expected[0] == 0)


def test_case_that_is_newly_seen_to_have_two_answers_fails_no_gate(bench):
    run(bench, wrong, sdks=["2.47.0"])
    invalid = bench.evidence.failed("case").model_copy(update={"adjustments": (), "kept": ("two_answers",)})
    assert outcome(bench, run(bench, wrong, invalid, baseline="sdk:2.47.0")) == (0, "changed")


def test_filling_runs_again_a_baseline_that_was_not_tested_as_it_is(bench):
    run(bench, right, sdks=["2.47.0"])
    as_it_is = bench.evidence.compiled(adjustments=(), kept=("layout",))
    job = run(bench, wrong, as_it_is, baseline="sdk:2.47.0", fill_baseline=True)
    assert outcome(bench, job) == (0, "same")


def test_sweep_after_an_upgrade_has_no_news_of_the_rules(bench):
    nights.put(bench)
    first = nights.sweep(bench, wrong)
    for job in bench.get("/jobs")["items"]:
        for result in bench.results(job["id"]):
            store_as_judged_by_older_rules(bench, result["id"], verdict="pass", signature=None)
    assert first["news"]
    assert nights.sweep(bench, wrong)["news"] == []


def test_edit_to_an_imported_package_is_no_flakiness(bench):
    for content, output, is_flaky in (("a", right, False), ("b", wrong, False), ("b", right, True)):
        job = run(bench, output, bench.evidence.compiled(content_digest=content * 64), confirm=False)
        assert bench.results(job)[0]["flaky"] is is_flaky


def test_adjustments_and_slips_reach_every_report(bench):
    adjustment, slip = "A buffer was kept out of the delegate.", "calibrate() is never called."
    job = run(bench, right, bench.evidence.compiled(adjustments=(adjustment,), warnings=(slip,)))
    (result,) = bench.results(job)
    assert result["adjustments"] == [adjustment]
    assert bench.get(f"/jobs/{job}/gate")["notices"] == [f"op/mul/scalar: {each}" for each in (adjustment, slip)]
    reports = [f"/jobs/{job}/report?format={form}" for form in ("json", "junit", "csv", "markdown")]
    for path in (*reports, f"/ui/results/{result['id']}"):
        text = bench.http.get(path).text
        assert adjustment in text, path
        assert slip in text or path.endswith("csv"), path
