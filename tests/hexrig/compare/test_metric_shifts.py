import pytest

from hexrig.known_issue import StoredIssue
from tests.made_results import change_between, result

FIGURES = {"sqnr_db": 36, "sqnr_float_db": 30, "max_abs_error": 0}


def scored(figure, verdict="pass", limits=None, **changes):
    metrics = {"top1": {"float": 0.9, "quantized": 0.9, "program": figure}}
    accuracy = FIGURES | {"metrics": metrics, "metric_limits": {"top1": limits} if limits else {}}
    return result(verdict, accuracy=accuracy, **changes)


def agreeing(top1, top5=1.0, **changes):
    return result(accuracy=FIGURES | {"task": {"top1_agreement": top1, "top5_agreement": top5}}, **changes)


@pytest.mark.parametrize(
    ("base", "candidate", "change", "fails"),
    [
        (scored(0.9), scored(0.895), "same", False),
        (scored(0.9), scored(0.95), "same", False),
        (scored(0.9), scored(0.88), "regressed", True),
        (scored(0.9), scored(0.88, case_digest="edited"), "regressed", True),
        (scored(0.9), scored(0.895, case_digest="edited"), "changed", False),
        (scored(0.9, "fallback"), scored(0.88), "regressed", True),
        (scored(0.9, "mismatch"), scored(0.5, "mismatch", case_digest="edited"), "regressed", True),
        (scored(0.9), scored(0.88, limits={"tolerance": 0.02}), "same", False),
        (scored(0.9), scored(0.899, limits={"tolerance": 0}), "regressed", True),
        (scored(7.0), scored(7.2, limits={"lower_is_better": True}), "regressed", True),
        (scored(7.0), scored(6.0, limits={"lower_is_better": True}), "same", False),
        (scored(-7.0), scored(-7.05), "same", False),
        (scored(0.9), result("compiled"), "same", False),
        (agreeing(1.0), agreeing(0.8, case_digest="edited"), "regressed", True),
        (agreeing(1.0), agreeing(1.0, top5=0.9), "same", False),
    ],
)
def test_metric_that_falls_fails_the_gate(base, candidate, change, fails):
    found = change_between(base, candidate)

    assert (found.change, found.fails_gate) == (change, fails)


def test_fall_is_the_reason_and_a_dropped_metric_a_note():
    fallen = change_between(scored(0.9), scored(0.8, case_digest="edited"))
    dropped = change_between(scored(0.9), result(sqnr_db=36, case_digest="edited"))

    assert (fallen.cause, fallen.reason) == ("metric_worse:top1", "top1 went from 0.9 to 0.8.")
    assert dropped.notes == ("top1 is no longer measured.",)


@pytest.mark.parametrize(("signature", "fails"), [("fallback", True), ("*", False)])
def test_known_issue_for_another_fault_does_not_excuse_a_fall(signature, fails):
    issue = StoredIssue(id=1, author="ci", created_at=0, reason="known", cases=["x"], signatures=[signature])

    assert change_between(scored(0.9, "fallback"), scored(0.8, "fallback"), [issue]).fails_gate is fails
