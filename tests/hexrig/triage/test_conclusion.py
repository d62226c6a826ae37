import random

import pytest

from hexrig.case import Expectation
from hexrig.findings import Experiment, Fault, Location, Varied
from hexrig.result import Result
from hexrig.triage.conclusion import conclude, what_matters
from hexrig.triage.likeness import is_same_fault, outcome_of
from hexrig.triage.trials import expectation_of_part, failed_sample, why_irreducible

ON_PHONE = {"run_on": "device", "executor": "device", "serial": "A"}
ACCURACY = {"sqnr_db": 3.0, "sqnr_float_db": 3.0, "max_abs_error": 1.0, "quantizer_sqnr_db": 40.0}
QUANTIZERS = {"failed_checks": ["sqnr_float"], "accuracy": ACCURACY | {"sqnr_db": 50.0, "quantizer_sqnr_db": 3.0}}
BOTH = {"accuracy": ACCURACY | {"quantizer_sqnr_db": 3.0}}


def result(verdict="mismatch", **changes):
    fields = {
        "id": 1,
        "job": "j",
        "case": "c",
        "case_digest": "d",
        "precision": "8a8w",
        "recipe": "8a8w",
        "options": {},
        "soc": "SM8650",
        "build": "1.6.0",
        "sdk": "2.50.40",
        "runtime_sdk": "2.50.40",
        "run_on": "emulator",
        "verdict": verdict,
        "summary": "",
        "rules_version": 1,
        "finished_at": 0,
    }
    if verdict == "mismatch":
        fields |= {"failed_checks": ["sqnr", "sqnr_float"], "accuracy": ACCURACY}
    return Result.model_validate(fields | changes)


def on_cpu(*ops, cause="validator"):
    nodes = [{"node": op, "op": op, "cause": cause, "reason": ""} for op in ops]
    return {"delegation": {"partitions": 1, "cpu_ops": ops, "cpu_nodes": nodes}}


def experiments_of(*runs):
    """Each run is `varied value outcome`, then perhaps `field=value`."""
    experiments = []
    for varied, value, outcome, *more in map(str.split, runs):
        fields = {"run_on": "emulator"} | dict(each.split("=") for each in more)
        experiments.append(Experiment(varied=varied, value=value, outcome=outcome, **fields))
    return experiments


def concluded(failed, *runs, location=None):
    return conclude(failed, experiments_of(*runs), 10, location)


@pytest.mark.parametrize(
    ("outcomes", "summary", "broken_from", "fixed_from"),
    [
        ("same same gone", "QNN SDK 2.9.0, 2.48.40, 2.50.40, fixed from 2.51.0.", None, "2.51.0"),
        ("gone gone same", "QNN SDK 2.50.40, 2.51.0, new since 2.48.40.", "2.50.40", None),
        ("gone same gone", "QNN SDK 2.48.40, 2.50.40, new since 2.9.0, fixed from 2.51.0.", "2.48.40", "2.51.0"),
        ("same gone same", "QNN SDK 2.9.0, 2.50.40, 2.51.0, but not 2.48.40.", None, None),
    ],
)
def test_sdk_fault_has_its_range(outcomes, summary, broken_from, fixed_from):
    runs = [f"sdk {sdk} {each}" for sdk, each in zip(("2.9.0", "2.48.40", "2.51.0"), outcomes.split(), strict=True)]
    found = concluded(result(), *runs)
    assert (found.culprit, found.summary) == ("sdk", summary)
    assert (found.broken_from, found.fixed_from) == (broken_from, fixed_from)


@pytest.mark.parametrize(
    ("failed", "runs", "culprit"),
    [
        (result(), ["precision fp16 gone", "kernels portable gone", "sdk 2.51.0 same"], "undecided"),
        (result(), ["sdk 2.51.0 different", "soc SM8450 no_answer"], "undecided"),
        (result(**QUANTIZERS), ["precision fp16 gone"], "quantizer"),
        (result("compile_error", stage="quantize"), [], "quantizer"),
        (result("compile_error", stage="export"), [], "export"),
        (result("compile_error", stage="lower", traceback="ValueError"), [], "lowering"),
        (result("compile_error", stage="lower"), [], "undecided"),
        (result("fallback", **on_cpu("a", cause="no_builder")), [], "lowering"),
        (result("fallback", **on_cpu("a")), [], "undecided"),
        (result(), ["soc SM8450 gone", "soc SM8750 same"], "soc"),
        (result(), ["build 1.4.1 gone sdk=2.50.40"], "lowering"),
        (result(), ["build 1.4.1 gone sdk=2.49.40"], "undecided"),
        (result(), ["build 1.4.1 gone sdk=2.49.40", "sdk 2.48.40 same"], "lowering"),
        (result(), ["executor phone gone run_on=device"], "emulator"),
        (result("run_error"), ["repeat unchanged gone", "sdk 2.51.0 gone"], "undecided"),
        (result(**ON_PHONE), ["repeat unchanged same run_on=device", "phone B gone run_on=device"], "phone"),
        (result(**ON_PHONE), ["repeat unchanged no_answer", "phone B gone run_on=device"], "undecided"),
        (result(**ON_PHONE), ["executor emulator gone", "sdk 2.51.0 gone", "soc SM8450 gone"], "undecided"),
        (result(**ON_PHONE), ["executor emulator gone", "sdk 2.51.0 gone run_on=device"], "sdk"),
        (result(**ON_PHONE), ["executor emulator gone", "soc SM8750 gone run_on=device"], "undecided"),
        (result(**ON_PHONE), ["phone B same run_on=device", "soc SM8750 gone run_on=device"], "soc"),
        (result(**ON_PHONE), ["executor emulator same", "soc SM8750 gone"], "soc"),
        (result(**ON_PHONE), ["executor emulator same", "sdk 2.51.0 gone"], "sdk"),
    ],
)
def test_only_what_the_runs_show_is_concluded(failed, runs, culprit):
    assert concluded(failed, *runs).culprit == culprit


@pytest.mark.parametrize(
    ("failed", "other", "outcome"),
    [
        (result(), result("pass"), "gone"),
        (result(), result(failed_checks=["elements"]), "same"),
        (result(), result(**QUANTIZERS), "different"),
        (result(), result("fallback", **on_cpu("a")), "different"),
        (result(**on_cpu("a")), result("fallback", **on_cpu("a")), "gone"),
        (result(), result("unsupported"), "no_answer"),
        (result(), result("infra_error"), "no_answer"),
        (result("run_error", signature="a"), result("run_error", signature="b"), "different"),
        (result("fallback", **on_cpu("a", "b")), result("fallback", **on_cpu("a")), "same"),
        (result("unfused", fusions=[{"pattern": "p", "fused": False, "expected": True}]), result("pass"), "no_answer"),
    ],
)
def test_outcome_of_another_run(failed, other, outcome):
    assert outcome_of(failed, other, 10) == outcome
    assert is_same_fault(failed, other, 10) == (outcome == "same")


@pytest.mark.parametrize(
    ("other", "outcome"),
    [
        (result(**BOTH), "same"),
        (result(), "same"),
        (result(**QUANTIZERS), "gone"),
        (result(**QUANTIZERS, **on_cpu("a")), "different"),
        (result("pass"), "gone"),
    ],
)
def test_experiment_on_two_faults_follows_the_backends(other, outcome):
    assert outcome_of(result(**BOTH), other, 10) == outcome


@pytest.mark.parametrize(
    ("kind", "run", "second"),
    [
        ("own", "sdk 2.51.0 same", "undecided"),
        ("quantizer", "sdk 2.51.0 gone", "sdk"),
        ("quantizer", "sdk 2.51.0 same", None),
    ],
)
def test_second_fault_takes_a_broken_node_or_an_experiment(kind, run, second):
    fault = Fault(kind=kind, node="a", sqnr_db=0, summary="", suspects=("a",))
    found = concluded(result(**BOTH), run, location=Location(nodes=(), summary="", threshold_db=30, faults=(fault,)))
    assert (found.culprit, found.second_culprit, "two faults" in found.summary) == ("quantizer", second, bool(second))


@pytest.mark.parametrize(
    "failed", [result(), result(**BOTH), result(**ON_PHONE), result("compile_error", stage="export")]
)
def test_experiment_that_is_said_not_to_matter_cannot_change_the_conclusion(failed):
    draw, spared = random.Random(16), 0
    runs = ["repeat unchanged", "precision fp16", "sdk 2.47.0", "sdk 2.51.0", "soc SM8450", "build 1.4.1", "phone B"]
    for _ in range(300):
        outcomes = {run: draw.choice(["same", "same", "gone", "waiting"]) for run in [*runs, "executor other"]}
        matters = what_matters(failed, experiments_of(*map(" ".join, outcomes.items())), 10)
        needless = [run for run, each in outcomes.items() if each == "waiting" and run.split()[0] not in matters]
        spared += len(needless)
        outcomes |= {run: draw.choice(["same", "gone"]) for run, each in outcomes.items() if each == "waiting"}
        skipped = outcomes | dict.fromkeys(needless, "skipped")
        whole, short = (concluded(failed, *map(" ".join, each.items())) for each in (outcomes, skipped))
        assert whole.model_dump(exclude={"evidence"}) == short.model_dump(exclude={"evidence"})
    assert spared > 50


def test_no_experiment_matters_to_the_quantizers_loss_and_all_do_to_a_second_fault():
    assert what_matters(result(**QUANTIZERS), [], 10) == set()
    assert what_matters(result(**BOTH), [], 10) == set(Varied)


@pytest.mark.parametrize(
    ("outputs", "sample"),
    [
        ([{"failed_checks": ["sqnr_float"], "failed_sample": 3}], 3),
        ([{"failed_checks": ["sqnr_float"], "explanation": "SQNR against float is 1.5 dB, under 10 in sample 3"}], 3),
        ([{"failed_checks": ["sqnr_float"], "failed_sample": 3}, {"failed_checks": ["sqnr"], "failed_sample": 2}], 2),
        ([{"failed_checks": ["sqnr_float", "sqnr"], "explanation": "it is low in sample 3; so is it in sample 4"}], 4),
    ],
)
def test_studied_sample_is_one_that_fails_and_the_htps_goes_first(outputs, sample):
    outputs = [{"name": "output", "op": "a", "worst_sample": 1} | each for each in outputs]
    assert failed_sample(result(accuracy=ACCURACY | {"outputs": outputs})) == sample


def metric_failure(first_to_fail):
    figures = {"metrics": {"top1": {"float": 0.9, "quantized": 0.5, "program": 0.5}}, "sqnr_db": 50.0}
    return result(failed_checks=["metric"], accuracy=ACCURACY | figures | {"metric_faults": {"top1": first_to_fail}})


@pytest.mark.parametrize(
    ("first_to_fail", "culprit", "words", "needs_experiments"),
    [
        ("float", "undecided", "the float module itself misses the limit on top1", False),
        ("quantized", "quantizer", "its graph takes top1 from 0.9 to 0.5 in PyTorch", False),
        ("program", "undecided", "no experiment was run", True),
    ],
)
def test_metric_is_put_on_the_first_figure_that_breaks_its_limit(first_to_fail, culprit, words, needs_experiments):
    failed = metric_failure(first_to_fail)
    conclusion = conclude(failed, [], 10)
    assert (conclusion.culprit, words in conclusion.summary) == (culprit, True), conclusion.summary
    assert bool(what_matters(failed, [], 10)) == needs_experiments
    assert "metric" in why_irreducible(failed)


def test_cut_is_not_held_to_limits_on_a_metric_that_it_lacks():
    expect = Expectation(metrics={"top1": {"min": 0.9}}, min_sqnr_db=20)
    assert expectation_of_part(expect, result()) == {"min_sqnr_db": 20}


def diagnostic(kind, message="", **fields):
    return {"kind": kind, "blame": "program", "message": message, "signature": kind, "line": 1} | fields


def compile_error(*diagnostics, **changes):
    return result("compile_error", stage="lower", traceback="RuntimeError", diagnostics=diagnostics, **changes)


FINALIZE = diagnostic("graph_prepare", code=1002)
PASS_FRAME = 'File "executorch/backends/qualcomm/_passes/decompose_cdist.py", line 9'


@pytest.mark.parametrize(
    ("failed", "runs", "culprit"),
    [
        (result(), ["front_end ORT same", "sdk 2.51.0 same"], "sdk"),
        (result(), ["front_end ORT gone"], "lowering"),
        (result(), ["front_end ORT different"], "undecided"),
        (result(), ["front_end ORT no_answer"], "undecided"),
        (result(), ["front_end ORT gone", "sdk 2.51.0 gone"], "sdk"),
        (result(), ["front_end ORT gone", "kernels portable same"], "undecided"),
        (result(**ON_PHONE), ["front_end ORT gone"], "undecided"),
        (result(**ON_PHONE), ["front_end ORT same", "executor emulator same"], "sdk"),
        (compile_error(FINALIZE), ["front_end ORT no_answer"], "sdk"),
        (compile_error(FINALIZE), ["front_end ORT waiting"], "undecided"),
        (compile_error(FINALIZE), ["front_end ORT gone"], "undecided"),
        (compile_error(FINALIZE, diagnostic("op_rejected")), ["front_end ORT no_answer"], "undecided"),
        (compile_error(diagnostic("op_rejected"), diagnostic("not_delegated")), [], "lowering"),
        (result("run_error", diagnostics=[diagnostic("kernel_missing")]), [], "lowering"),
        (result("compile_error", stage="quantize", traceback=PASS_FRAME), [], "lowering"),
        (result("compile_error", stage="lower", traceback="line 9, in maybe_handle_decomp"), [], "undecided"),
    ],
)
def test_second_front_end_and_the_failures_own_evidence_give_an_owner(failed, runs, culprit):
    assert concluded(failed, *runs).culprit == culprit


@pytest.mark.parametrize(
    ("failed", "runs", "is_in_doubt"),
    [
        (result(executor="emulator"), [], True),
        (result(**ON_PHONE | {"executor": "virtual"}), ["executor emulator same"], True),
        (result(**ON_PHONE), ["executor emulator same"], False),
        (compile_error(FINALIZE), [], False),
    ],
)
def test_sdks_fault_is_claimed_of_a_snapdragon_only_if_one_showed_it(failed, runs, is_in_doubt):
    found = concluded(failed, "front_end ORT same", *runs)
    assert (found.culprit, "No Snapdragon has shown it" in found.summary) == ("sdk", is_in_doubt)
