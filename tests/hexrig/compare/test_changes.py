import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexrig.compare.change_rules import in_words, pair_of
from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.pairing import pair_up
from hexrig.compare.selector import Selector, parse_selector
from hexrig.compare.standing import Standing
from hexrig.compare.summary import summarize
from hexrig.errors import InputError
from hexrig.exit_status import status_of_change, worst
from hexrig.latency import MethodLatency
from hexrig.result import Result, Verdict
from tests.made_results import change_between, result

SCALES = {"kind": "scale_mismatch", "blame": "program", "message": "view", "signature": "scale_mismatch:view"}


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
    assert worst(status_of_change(change_between(None, result(verdict))) for verdict in verdicts) == status


def kinds(base, base_results, candidate, candidate_results):
    bases, candidates = (list(map(Standing.of, side)) for side in (base_results, candidate_results))
    cells = pair_up(parse_selector(base), bases, parse_selector(candidate), candidates, for_gate=False)
    return sorted(pair_of(*pair, IssueMatcher(), fail_on_drift=False).change for pair in cells)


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


def timed(ms, phone_model="SM-S928B", mode="burst"):
    samples = [ms * (1 + n / 1000) for n in range(30)]
    rest = dict.fromkeys(("load_ms", "temperature_before_c", "temperature_after_c"))
    latency = {"samples_ms": samples, "median_ms": ms, "p90_ms": ms, "warm_up": 5, "performance_mode": mode}
    return result(latency=latency | rest, phone_model=phone_model)


def timed_script(prefill_ms):
    """Its figures as a whole are those of `decode`, which stay the same."""
    decode, prefill = timed(2), timed(prefill_ms)
    fields = {"samples_ms", "median_ms", "p90_ms"}
    methods = tuple(
        MethodLatency(name=name, load_ms=1, **each.latency.model_dump(include=fields))
        for name, each in (("prefill", prefill), ("decode", decode))
    )
    return decode.model_copy(update={"latency": decode.latency.model_copy(update={"methods": methods})})


WARNING = {"kind": "spill", "blame": "program", "message": "It spills", "signature": "spill:1"}


@pytest.mark.parametrize(
    ("base", "candidate", "change", "cause", "words"),
    [
        (result(fused=True), result(fused=False), "regressed", "fusion_lost:conv+relu", "is no longer fused."),
        (result(fused=False), result(fused=True), "same", "fusion_gained:conv+relu", "is now fused."),
        (result(), result(cpu_ops=["a"]), "regressed", "more_cpu_ops:a", "More ops are on the CPU: a."),
        (result(cpu_ops=["a"]), result(cpu_ops=["b"]), "same", "other_cpu_ops:b", "Now on the CPU: b."),
        (result(), result(delegation={"partitions": 3, "cpu_ops": []}), "same", "partitions:more", "from 1 to 3."),
        (result(), result(diagnostics=[WARNING]), "same", "spill:1", "Another diagnostic: It spills."),
        (result(), result(diagnostics=[SCALES]), "regressed", "scale_mismatch:view", "A new scale mismatch: view."),
        (result(program_bytes=10**6), result(program_bytes=2 * 10**6), "same", "program_size:larger", "(+100%)."),
        (result(program_bytes=10**6), result(program_bytes=10**6 + 50_000), "same", None, ""),
        (result(program_bytes=40_000), result(program_bytes=48_192), "same", None, ""),
        (timed(2), timed(2.2), "drifted", "latency:slower", "on SM-S928B went from 2.03 to 2.23 ms (+10%)."),
        (
            timed_script(20),
            timed_script(22),
            "drifted",
            "latency:slower",
            "of prefill on SM-S928B went from 20.3 to 22.3 ms (+10%).",
        ),
        (timed(2), timed(1), "drifted", "latency:faster", "(-50%)."),
        (timed(2), timed(2.08), "same", None, ""),
        (timed(2), timed(4, phone_model="CPH2581"), "same", None, ""),
        (timed(2), timed(4, mode="power_saver"), "same", None, ""),
        (timed(2, phone_model=None), timed(4, phone_model=None), "same", None, ""),
        (result(sqnr_db=50, fused=True), result(sqnr_db=40, fused=False), "regressed", "fusion_lost:conv+relu", "dB."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_difference_within_a_verdict_is_named(base, candidate, change, cause, words):
    found = change_between(base, candidate)
    said = " ".join(filter(None, [found.reason, *found.notes]))
    assert (found.change, found.cause, found.fails_gate) == (change, cause, change == "regressed")
    assert said.endswith(words)
    assert bool(said) == bool(words)


def test_drift_fails_the_gate_only_when_asked():
    base, candidate = result(sqnr_db=53), result(sqnr_db=46.9)
    assert status_of_change(change_between(base, candidate)) == 0
    assert status_of_change(change_between(base, candidate, fail_on_drift=True)) == 1
    assert status_of_change(change_between(base, base, fail_on_drift=True)) == 0


def test_flakiness_is_shown_and_excuses_nothing():
    found = change_between(result(), result("mismatch", flaky=True))
    assert (found.flaky, found.fails_gate) == (True, True)


def test_one_cause_is_one_entry_and_missing_cells_are_counted():
    sides = [
        *((result(), result("mismatch", case=case, soc="SM8550")) for case in "ab"),
        (result(), result("mismatch", case="a")),
        (result(), result("run_error")),
        (result("fallback"), result()),
        (result(), result()),
        (result(), result(flaky=True)),
        (result(), None),
        (result("infra_error"), None),
        (None, result()),
    ]
    pairs = [pair_of(*(each and Standing.of(each) for each in two), IssueMatcher(), False) for two in sides]
    summary = summarize(pairs, lambda some: [in_words(pair, *sides[pairs.index(pair)]) for pair in some], "a", "b")
    assert [(group.change, group.cause, group.count) for group in summary.groups] == [
        ("regressed", "mismatch", 3),
        ("regressed", "run_error", 1),
        ("fixed", "fallback", 1),
        ("inconclusive", "infra_error", 1),
        ("added", None, 1),
        ("removed", None, 1),
        ("same", None, 1),
    ]
    assert (summary.groups[0].cases, summary.groups[0].socs) == (["a", "b"], ["SM8550", "SM8650"])
    assert (summary.only_in_base, summary.only_in_candidate, summary.failing_gate, summary.flaky) == (2, 1, 4, 1)
    assert summary.counts["same"] == 2
