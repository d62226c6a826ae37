"""Drawn cases are valid, seeded, and have one stable answer."""

import pytest

from hexrig.case import OpCase
from hexrig.work import Draw
from hexrig_catalogue.catalogue import op_cases
from hexrig_workers.processes.tasks import draw_task

pytestmark = pytest.mark.real


def tensor(*shape, **fields):
    return {"shape": shape} | fields


def sent(case):
    return draw_task(Draw(parents=[case], seed="", precision="fp16"))["parents"][0]


def plain(op, *args):
    return sent(OpCase(id="a", op=f"aten.{op}", args=list(args)))


def drawn(seed, precision="fp16"):
    from hexrig_pipeline.hunting.drawing import drawn_cases

    parents = [sent(each) for each in op_cases("suite:ops")[::45]]
    return [
        OpCase.model_validate(each)
        for each in drawn_cases({"parents": parents, "seed": seed, "precision": precision}, 0)
    ]


@pytest.mark.parametrize(
    ("precision", "definition", "expected"),
    [
        ("8a8w", plain("tanh.default", tensor(4, 8)), True),
        ("fp16", plain("argmax.default", tensor(4, values=[1.0, 3.0, 2.0, 0.0])), True),
        ("fp16", plain("argmax.default", tensor(4, values=[1.0, 3.0, 3.0, 0.0])), False),
        ("fp16", plain("floor.default", tensor(16, range=[-4, 4], step=1)), False),
        ("fp16", plain("remainder.Scalar", tensor(2, values=[-10.0, -0.00002]), 3.6), False),
        ("fp16", plain("remainder.Scalar", tensor(2, values=[-10.0, -0.2]), 3.6), True),
        ("8a8w", plain("reciprocal.default", tensor(64)), False),
        ("fp16", plain("log.default", tensor(16)), False),
        ("fp16", plain("exp.default", tensor(16, range=[8, 12])), False),
        ("fp16", plain("rand_like.default", tensor(16)), False),
        ("fp16", plain("empty_like.default", tensor(16)), False),
        ("fp16", plain("mul.Tensor", tensor(16), 0), False),
        ("fp16", plain("mm.default", tensor(2, 3), tensor(2, 3)), False),
        ("fp16", plain("scaled_dot_product_attention.default", *(tensor(1, 2, n, 8) for n in (7, 2, 2))), True),
        ("fp16", plain("scaled_dot_product_attention.default", *(tensor(1, 2, n, 8) for n in (7, 2, 7))), False),
        ("fp16", plain("index_copy.default", tensor(3), 0, tensor(2, dtype="int64", values=[0, 1]), tensor(2)), True),
        ("fp16", plain("index_copy.default", tensor(3), 0, tensor(2, dtype="int64", values=[1, 1]), tensor(2)), False),
    ],
)
def test_tied_ill_conditioned_undefined_and_invalid_cases_are_unfit(precision, definition, expected):
    from hexrig_pipeline.hunting.screening import Noise, is_fit
    from hexrig_pipeline.hunting.trees import tree_of

    assert is_fit(tree_of(definition), Noise.of(precision)) == expected


def test_seed_decides_the_cases_which_are_single_ops_and_small_graphs():
    cases = drawn("1")
    sizes = {len(each.calls) for each in cases}
    assert cases == drawn("1") != drawn("2")
    assert (len(cases) >= 16, min(sizes), 3 <= max(sizes) <= 8) == (True, 1, True)


def test_drawn_case_gives_the_same_numbers_once_it_is_stored_and_as_a_case_file():
    import torch

    from hexrig.triage.op_case_text import op_case_text
    from hexrig_pipeline.case.op_cases import op_case

    for case in drawn("3", "8a8w"):
        torch.manual_seed(0)
        module, inputs = op_case(sent(case))[:2]
        file = {}
        torch.manual_seed(0)
        exec(op_case_text(case), file)
        as_file = file["Model"]()
        given = file["inputs"]()
        torch.testing.assert_close(as_file(*(given[0] if isinstance(given, list) else given)), module(*inputs))


def test_named_tensor_is_one_input():
    from hexrig_pipeline.case.op_cases import op_case

    module, inputs = op_case(plain("sub.Tensor", tensor(8, name="x"), tensor(8, name="x")))[:2]
    assert (len(inputs), module(*inputs).any().item()) == (1, False)
    with pytest.raises(ValueError, match="two different values have the name 'x'"):
        plain("sub.Tensor", tensor(8, name="x"), tensor(4, name="x"))
