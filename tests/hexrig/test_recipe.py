"""Rules for modules and swept options are spelled one way, or refused with the cause."""

import pytest
from pydantic import ValidationError

from hexrig.inputs.recipe_options import as_typed, typed_options
from hexrig.job import JobRequest
from hexrig.recipe import Recipe


def keys(**fields):
    return [recipe.key for recipe in JobRequest(cases=["suite:smoke"], **fields).all_recipes()]


def test_rules_have_one_key_however_they_are_typed():
    recipe = Recipe(precision="8a8w", module_precisions=["b.3.* : 16A8W", "./aten.sum:float", "b.3:16a8w"])
    assert recipe.key == "8a8w[module_precisions=./aten.sum:float+b.3:16a8w]"
    assert recipe.changed(precision="fp16", cpu_ops=["aten.gelu"]).key == "fp16[cpu_ops=aten.gelu]"


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (["encoder"], "is not MODULES:PRECISION"),
        (["encoder/add:float"], "is not MODULES:PRECISION"),
        (["layer[3]:float"], "is not MODULES:PRECISION"),
        (["encoder:fp16"], "it can be float, 8a8w"),
        (["a:float", "a.*:16a8w"], "a is given two precisions"),
        (["*a" * 9 + ":float"], "more than 8 wildcards"),
        ([f"{'long' * 20}.{at}:float" for at in range(30)], "use * for modules"),
    ],
)
def test_bad_rule_is_refused_with_its_cause(rules, words):
    with pytest.raises(ValidationError) as refusal:
        Recipe(precision="8a8w", module_precisions=rules)
    assert words in str(refusal.value)


def test_list_of_names_is_one_value_and_a_list_of_lists_is_swept():
    assert keys(precisions=["8a8w"], options={"cpu_ops": ["a.b", "a.c"]}) == ["8a8w[cpu_ops=a.b+a.c]"]
    assert keys(precisions=["8a8w"], options={"cpu_ops": [[], ["a.c"]]}) == ["8a8w", "8a8w[cpu_ops=a.c]"]


def test_swept_option_without_effect_makes_one_recipe():
    assert keys(options={"observer": ["minmax", "default"]}) == ["fp16", "8a8w[observer=minmax]", "8a8w"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"obsrver": "minmax"}, "nearest: observer"),
        ({"precision": "fp16"}, "unknown option 'precision'"),
        ({"observer": ["minmax", "mean"]}, "observer: Input should be"),
        ({"observer": []}, "observer has no value"),
        ({"block_size": list(range(1, 102))}, "they make 101 recipes"),
        ({"block_size": list(range(1, 101))}, "they make 101 recipes"),
    ],
)
def test_bad_sweep_is_refused_with_its_cause(options, words):
    with pytest.raises(ValidationError, match=words):
        keys(precisions=["8a8w", "16a4w_block"], options=options)


def test_options_that_are_pasted_give_the_same_recipe():
    recipe = Recipe(precision="8a8w", module_precisions=["A.B:float", "c:16a8w"], dlbc=True, observer="minmax")
    assert keys(precisions=["8a8w"], options=typed_options(as_typed(recipe), "--option")) == [recipe.key]
