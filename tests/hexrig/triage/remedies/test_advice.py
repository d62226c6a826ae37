from hexrig.inputs.recipe_options import typed_options
from hexrig.recipe import Recipe, swept
from hexrig.study import Ranking
from hexrig.triage.remedies.advice import cost, outcome_sentence, remedy_of, swamping
from hexrig.triage.wording import remedy_cost, remedy_figures
from tests.hexrig.triage.test_conclusion import ACCURACY, on_cpu, result

EIGHT = {"activations": {"8": 10}, "weights": {"8": 2}}
OPTIONS = {
    "observer": "minmax",
    "per_channel_linear": True,
    "module_precisions": ["a.*.mlp:16a8w", "head/*:float"],
    "cpu_ops": ["aten.gelu"],
}


def remedy(verdict="pass", **changes):
    return remedy_of(result(), result(verdict, **{"executor": "emulator"} | on_cpu() | changes))


def test_remedy_is_worded_and_its_arguments_give_its_recipe_back():
    accuracy = ACCURACY | {"sqnr_db": 33.0, "sqnr_float_db": 24.0, "task": {"embedding_cosine": 0.998}}
    ops = on_cpu("aten.gelu.default", "aten.gelu.default")
    found = remedy(options=OPTIONS, accuracy=accuracy, bits=EIGHT, program_bytes=2_500_000, **ops)
    assert found.summary == (
        "the observer minmax; weights by channel in linear layers; a.*.mlp at 16a8w; head/* in float; "
        "aten.gelu on the CPU"
    )
    assert remedy_figures(found) == (
        "pass on the emulator, 24.0 dB from float, 33.0 dB from the quantized graph, embedding_cosine 0.998"
    )
    assert remedy_cost(found) == "activations 8, weights 8; 2.5 MB in 1 partition; on the CPU: 2 × aten.gelu.default"
    assert found.to_paste.startswith("--sdk 2.50.40 --precision 8a8w --option per_channel_linear=true --option ")
    assert "'module_precisions=a.*.mlp:16a8w,head/*:float'" in found.to_paste
    assert swept([Recipe(precision="8a8w")], typed_options(found.arguments[5::2], "")) == [found.recipe]


def test_fewer_bits_are_cheaper_and_then_fewer_ops_on_the_cpu():
    cheapest_first = [
        remedy(sdk="2.51.0", bits=EIGHT),
        remedy(options={"observer": "minmax"}, bits=EIGHT),
        remedy(bits=EIGHT, **on_cpu("aten.gelu.default")),
        remedy(bits=EIGHT | {"activations": {"8": 9, "16": 1}}),
        remedy(precision="16a8w", bits=EIGHT | {"activations": {"16": 10}}),
        remedy(precision="fp16"),
    ]
    assert sorted(cheapest_first[3:] + cheapest_first[2::-1], key=cost) == cheapest_first
    assert cheapest_first[0].summary == "SDK 2.51.0"


def test_outcome_says_that_nothing_helps_and_what_came_nearest():
    nearest = remedy("mismatch", id=7, precision="fp16", accuracy=ACCURACY | {"sqnr_float_db": 29.1})
    assert outcome_sentence([remedy("mismatch"), nearest], was_cut_short=False) == (
        "Nothing that was tried helps: 2 other recipes ran, and none passes. "
        "The nearest to float is result 7 (the precision fp16), at 29.1 dB."
    )
    assert outcome_sentence([nearest], was_cut_short=True).startswith("Nothing had helped when the triage ended")
    assert outcome_sentence([nearest, remedy()], was_cut_short=False) is None
    assert "see result 8" in outcome_sentence([nearest, remedy("infra_error", id=8)], was_cut_short=False)
    assert "cheaper remedy" in outcome_sentence([remedy()], was_cut_short=True)


def test_mask_that_costs_little_is_no_cause():
    ranking = Ranking(masks=[{"name": f"at{db}", "op": "aten.add.Tensor", "sqnr_db": db} for db in (12, 35, 2)])
    assert [mask.name for mask in swamping(ranking, goal_db=20)] == ["at2", "at12"]
