import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexrig.changes import change_between, compare
from hexrig.errors import InputError
from hexrig.exit_status import status_of_change, status_of_result, worst
from hexrig.result import Result, Verdict
from hexrig.selector import Selector, parse_selector

SCALES = {"kind": "scale_mismatch", "blame": "program", "message": "view", "signature": "scale_mismatch:view"}


def result(verdict="pass", sqnr_db=None, fused=None, cpu_ops=(), **changes):
    fields = {
        **dict.fromkeys(("job", "case", "case_digest", "summary"), "x"),
        "id": 1,
        "precision": "8a8w",
        "recipe": "8a8w",
        "options": {},
        "soc": "SM8650",
        "build": "1.6.0",
        "sdk": "2.51.0",
        "runtime_sdk": "2.51.0",
        "run_on": "emulator",
        "finished_at": 0,
        "rules_version": 1,
        "verdict": verdict,
        "signature": None if Verdict(verdict).is_good else verdict,
        "accuracy": sqnr_db and {"sqnr_db": sqnr_db, "sqnr_float_db": 30, "max_abs_error": 0},
        "fusions": [{"pattern": "conv+relu", "fused": fused, "expected": False}],
        "delegation": {"partitions": 1, "cpu_ops": cpu_ops},
    }
    return Result.model_validate(fields | changes)


@pytest.mark.parametrize(
    ("base", "candidate", "change", "status"),
    [
        (result(), result(), "same", 0),
        (result("compiled"), result(), "same", 0),
        (result("mismatch"), result("mismatch"), "same", 0),
        (result(), result("unfused"), "regressed", 1),
        (result("unfused"), result("fallback"), "regressed", 1),
        (result("fallback"), result("unsupported"), "regressed", 1),
        (result("mismatch"), result("fallback"), "fixed", 0),
        (result("mismatch"), result("run_error"), "changed", 1),
        (result("mismatch"), result("mismatch", signature="other"), "changed", 1),
        (result(), result(case_digest="edited"), "changed", 0),
        (result(), result("mismatch", case_digest="edited"), "changed", 1),
        (result("mismatch"), result("mismatch", case_digest="edited"), "changed", 0),
        (result(fused=True), result(fused=False), "regressed", 1),
        (result(fused=True), result(fused=None), "same", 0),
        (result("fallback", cpu_ops=["a"]), result("fallback", cpu_ops=["a", "a"]), "regressed", 1),
        (result(), result(diagnostics=[SCALES]), "regressed", 1),
        (result(diagnostics=[SCALES]), result(diagnostics=[SCALES]), "same", 0),
        (result(sqnr_db=53), result(sqnr_db=46.9), "drifted", 0),
        (result(sqnr_db=53), result(sqnr_db=51), "same", 0),
        (result(sqnr_db=200), result(sqnr_db=60), "same", 0),
        (None, result(), "added", 0),
        (None, result("fallback"), "added", 1),
        (result("mismatch"), None, "removed", 0),
        (result("infra_error"), result("mismatch"), "inconclusive", 3),
        (result("invalid"), result(), "inconclusive", 3),
        (result(), result("infra_error"), "inconclusive", 3),
        (None, result("invalid"), "inconclusive", 2),
    ],
    ids=lambda value: value.verdict if isinstance(value, Result) else str(value),
)
def test_change_and_its_gate(base, candidate, change, status):
    found = change_between(base, candidate)
    assert (found.change, status_of_change(found)) == (change, status)


@given(st.sampled_from(Verdict), st.sampled_from(Verdict))
def test_fix_is_a_regression_backwards(one, other):
    forward, backward = change_between(result(one), result(other)), change_between(result(other), result(one))
    assert (forward.change == "fixed") == (backward.change == "regressed")


@pytest.mark.parametrize(
    ("verdicts", "status"),
    [
        (["pass", "compiled"], 0),
        (["pass", "infra_error"], 3),
        (["infra_error", "unfused"], 1),
        (["mismatch", "invalid"], 2),
    ],
)
def test_exit_status_is_the_most_urgent(verdicts, status):
    assert worst(status_of_result(result(verdict)) for verdict in verdicts) == status


def kinds(base, base_results, candidate, candidate_results):
    changes = compare(parse_selector(base), base_results, parse_selector(candidate), candidate_results)
    return sorted(change.change for change in changes)


@pytest.mark.parametrize(
    "other", [{"recipe": "8a8w[dlbc=true]"}, {"soc": "SM8550"}, {"run_on": "device"}, {"build": "1.4.1"}]
)
def test_cells_pair_only_on_what_the_selectors_vary(other):
    old = result(sdk="2.47.0", runtime_sdk="2.47.0")
    assert kinds("sdk:2.47.0", [old], "sdk:2.51.0", [result()]) == ["same"]
    assert kinds("sdk:2.47.0", [old], "sdk:2.51.0", [result(**other)]) == ["added", "removed"]


def test_jobs_with_no_sdk_in_common_pair_across_sdks():
    old = result(sdk="2.47.0", runtime_sdk="2.47.0")
    assert kinds("job:a", [old], "job:b", [result("mismatch")]) == ["regressed"]
    assert kinds("job:a", [old, result()], "job:b", [result()]) == ["removed", "same"]


def test_selector_as_people_type_it():
    typed = " SDK:2.51.0, soc:sm8650 ,label:note=a, b=c,executor:Device"
    expected = Selector({"sdk": "2.51.0", "soc": "SM8650", "executor": "device"}, {"note": "a, b=c"})
    assert parse_selector(typed) == parse_selector(str(expected)) == expected


@pytest.mark.parametrize("text", ["", "sdk", "sdk:", "sdks:1", "sdk:1,sdk:2", "sdk:1,2", "label:x", "executor:phone"])
def test_bad_selector_is_refused(text):
    with pytest.raises(InputError):
        parse_selector(text)
