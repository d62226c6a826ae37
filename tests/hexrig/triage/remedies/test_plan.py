import pytest

from hexrig.case import Expectation
from hexrig.recipe import Recipe
from hexrig.study import Study
from hexrig.triage.remedies.patches import Patch
from hexrig.triage.remedies.plan import MAX_RUNS, Plan, needs_ranking, why_hopeless
from tests.hexrig.triage.test_conclusion import ACCURACY, QUANTIZERS, on_cpu, result

PASS = result("pass", **on_cpu())
NOISE = result(**on_cpu())
DRIFTING = result(failed_checks=["sqnr"], accuracy=ACCURACY | {"sqnr_db": 29.0, "quantizer_sqnr_db": None}, **on_cpu())
MIXED = {"module_precisions": ["head:16a8w"]}
RUNGS = [
    {"changes": {"observer": "minmax"}, "sqnr_db": 6.0, "metrics": {"top1": 0.9}},
    {"changes": MIXED, "sqnr_db": 24.0, "metrics": {"top1": 0.7}},
    {"changes": {"precision": "16a8w"}, "sqnr_db": 33.0, "metrics": {"top1": 0.9}},
]
NODES = [
    {"name": "cast", "op": "aten.to.dtype", "module": "pool"},
    {"name": "softmax", "op": "aten.softmax.int", "own_sqnr_db": 40.0},
    {"name": "gelu", "op": "aten.gelu.default"},
]
LOCATION = {"nodes": NODES, "summary": "", "threshold_db": 30}
BROKEN = LOCATION | {"faults": [{"kind": "own", "node": "cast", "sqnr_db": 0, "summary": "", "suspects": ["cast"]}]}


def tried(failed, answer, precision="8a8w", expect=None, **study):
    """The keys of the recipes that are run, in order, where `answer` gives the result for a key."""
    plan = Plan(Recipe(precision=precision), failed, Expectation(**expect or {}), Study.model_validate(study))
    runs = {}
    while recipe := plan.next_recipe(runs):
        assert recipe.key not in runs
        runs[recipe.key] = answer(recipe.key)
    return list(runs)


def test_rungs_that_are_good_enough_run_from_the_dearest():
    assert tried(result(**QUANTIZERS), lambda _: PASS, ranking={"rungs": RUNGS}) == [
        "fp16",
        "16a8w",
        "8a8w[module_precisions=head:16a8w]",
    ]


def test_only_the_last_resort_runs_before_the_ranking_and_more_bits_are_guessed_without_one():
    assert tried(result(**QUANTIZERS), lambda _: PASS, remedy_search="open") == ["fp16"]
    assert tried(result(**QUANTIZERS), lambda _: PASS, remedy_search="open", ranking_note="No.") == ["fp16", "16a8w"]


def test_limits_on_a_metric_pick_the_rungs_whatever_their_sqnr():
    accuracy = ACCURACY | {"metrics": {"top1": {"float": 0.9, "quantized": 0.5, "program": 0.5}}}
    failed, expect = result(failed_checks=["metric"], accuracy=accuracy), {"metrics": {"top1": {"max_drop": 0.05}}}
    assert tried(failed, lambda _: PASS, expect=expect, ranking={"rungs": RUNGS}) == [
        "fp16",
        "16a8w",
        "8a8w[observer=minmax]",
    ]


def test_rung_that_is_no_recipe_is_passed_over():
    rungs = [{"changes": each, "sqnr_db": 50} for each in ({"precision": "1a1w"}, {"unknown": 1}, MIXED)]
    assert len(tried(result(**QUANTIZERS), lambda _: PASS, ranking={"rungs": rungs})) == 2


def test_patch_that_mends_a_broken_node_is_the_first_for_the_next_base():
    def answer(key):
        return PASS if key == "fp16" or "pool/*:float" in key else NOISE

    assert tried(result(**QUANTIZERS), answer, location=BROKEN, ranking={"rungs": RUNGS}) == [
        "fp16",
        "16a8w[cpu_ops=pool/dim_order_ops._to_dim_order_copy]",
        "16a8w[module_precisions=pool/*:float]",
        "8a8w[module_precisions=head:16a8w+pool/*:float]",
    ]


def test_patch_in_float_replaces_the_rules_for_its_modules_ops():
    recipe = Recipe(precision="8a8w", module_precisions=["pool/aten.mul:16a8w", "pool.fc:16a8w"])
    assert Patch(floats=("pool/*",)).on(recipe).module_precisions == ("pool.fc:16a8w", "pool/*:float")


def test_drift_is_tried_with_each_approximated_op_on_the_cpu():
    assert tried(DRIFTING, lambda key: PASS if "softmax" in key else DRIFTING, "fp16", location=LOCATION) == [
        "fp16[cpu_ops=aten.gelu]",
        "fp16[cpu_ops=aten._softmax]",
    ]


def test_rounding_to_8_bits_is_not_taken_for_drift():
    accuracy = ACCURACY | {"sqnr_db": 25.0, "quantizer_sqnr_db": 24.0}
    failed = result(failed_checks=["sqnr"], accuracy=accuracy, bits={"activations": {"8": 9}}, **on_cpu())
    assert tried(failed, lambda _: PASS, location=LOCATION, ranking={"rungs": RUNGS[2:]}) == ["fp16", "16a8w"]


def test_op_that_a_recipe_leaves_on_the_cpu_is_named_and_the_recipe_runs_again():
    left = result("fallback", **on_cpu("aten.index.Tensor"))
    wrong = result(failed_checks=["sqnr"], **on_cpu())
    assert tried(wrong, lambda key: PASS if "index" in key else left) == ["fp16", "fp16[cpu_ops=aten.index]"]
    # Another precision that leaves it there too mends nothing.
    assert tried(left, lambda key: PASS if "index" in key else left) == ["fp16", "8a8w[cpu_ops=aten.index]"]


def test_error_that_names_no_op_is_tried_with_its_smallest_case_on_the_cpu():
    failed = result("compile_error", stage="lower")
    reduced = {"id": "r", "source": "", "nodes": NODES[1:], "original_ops": 9, "trials": 1, "is_minimal": True}
    reduced |= {"keeps_encodings": True, "keeps_values": True}
    assert tried(failed, lambda _: failed, "fp16") == []
    assert tried(failed, lambda _: failed, "fp16", reduced=reduced) == [
        "fp16[cpu_ops=./aten.gelu]",
        "fp16[cpu_ops=./aten._softmax+./aten.gelu]",
    ]


def test_search_in_which_nothing_helps_ends():
    rungs = [{"changes": {"module_precisions": [f"m{n}:16a8w"]}, "sqnr_db": 30} for n in range(9)]
    assert len(tried(result(**QUANTIZERS), lambda _: NOISE, location=BROKEN, ranking={"rungs": rungs})) == MAX_RUNS


def test_model_that_came_quantized_gets_no_other_precision():
    assert tried(result(kept=["quantization"], **QUANTIZERS), lambda _: PASS) == []


@pytest.mark.parametrize(
    ("failed", "words"),
    [
        (result(accuracy=ACCURACY | {"metric_faults": {"top1": "float"}}), "itself misses the limit on top1"),
        (result("compile_error", stage="export"), "torch.export fails"),
        (result("unfused"), "the form of the graph"),
    ],
)
def test_hopeless_failure_says_why(failed, words):
    assert words in why_hopeless(failed, is_ready_program=False)


def test_only_a_loss_in_the_quantizer_needs_a_ranking():
    failures = (result(**QUANTIZERS), result(failed_checks=["sqnr"]), result(failed_checks=["metric"]), DRIFTING)
    assert [needs_ranking(each) for each in failures] == [True, False, True, False]
