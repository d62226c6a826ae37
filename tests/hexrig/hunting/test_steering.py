from collections import Counter
from random import Random

from hexrig.case import OpCase
from hexrig.hunting.steering import Steering
from tests.hexrig.triage.test_conclusion import on_cpu, result


def case(*ops, shape=(2, 3)):
    call = {"shape": shape}
    for op in ops:
        call = {"op": f"aten.{op}.default", "args": [call]}
    return OpCase.model_validate(call | {"id": "drawn"})


def tried(steering, tried_case, judgement, builders=(), passes=()):
    _, steering = steering.picked([tried_case], 1, "fp16")
    return steering.after(tried_case, judgement, dict.fromkeys(builders, True), passes)


def test_no_case_is_picked_twice_at_one_precision():
    first, steering = Steering().picked([case("relu"), case("relu")], 2, "fp16")
    assert (first, steering.picked(first, 1, "fp16")[0], steering.picked(first, 1, "8a8w")[0]) == (
        [case("relu")],
        [],
        first,
    )


def test_pair_that_was_not_met_goes_before_one_that_was():
    steering = tried(Steering(), case("relu", "tanh"), result("pass"))
    drawn = [case("relu", "tanh", shape=(4, 4)), case("tanh", "relu")]
    assert steering.picked(drawn, 1, "fp16")[0] == drawn[1:]


def test_single_ops_and_graphs_take_turns():
    drawn = [case(op) for op in ("relu", "tanh", "exp")] + [case("sin", "cos"), case("abs", "neg")]
    assert [len(each.calls) for each in Steering().picked(drawn, 4, "fp16")[0]] == [1, 2, 1, 2]


def test_op_that_fails_or_has_no_builder_is_drawn_less_and_its_neighbour_is_not():
    steering = tried(
        Steering(), case("relu", "erf"), result("fallback", **on_cpu("aten.erf.default", cause="no_builder"))
    )
    steering = tried(steering, case("cumsum"), result("compile_error"))
    parents = steering.parents([case(op) for op in ("relu", "erf", "cumsum")], [], 600, Random(0))
    counts = Counter(each.op.split(".")[1] for each in parents)
    assert counts["relu"] > 2 * counts["cumsum"] > 4 * counts["erf"] > 0


def test_only_the_case_that_first_reaches_a_builder_or_a_pass_is_kept_as_a_parent():
    steering = Steering()
    for shape, passes in (((1,), []), ((2,), []), ((3,), ["LayoutTransform"])):
        steering = tried(steering, case("relu", shape=shape), result("pass"), ["aten.relu.default"], passes)
    assert [each.args[0].shape for each in steering.kept] == [(1,), (3,)]
    assert steering.counts() == {"builders": 1, "passes": 1, "pairs": 0, "messages": 0}


def test_most_cases_hold_an_op_that_two_builds_treat_differently():
    surveys = ({"relu": "a", "convolution": "a", "_softmax": "a"}, {"relu": "a", "convolution": "b"})
    steering, ops = Steering(surveys=surveys), ["conv1d", "softmax", "relu", "tanh", "exp", "sin", "cos", "abs"]
    parents = steering.parents([], [case(op, shape=(size,)) for op in ops for size in range(1, 99)], 96, Random(0))
    counts = Counter(each.op.split(".")[1] for each in steering.picked(parents, 32, "fp16")[0])
    assert (24 <= counts["conv1d"] + counts["softmax"] < 30, Steering(surveys=surveys[:1]).aims) == (True, set())
