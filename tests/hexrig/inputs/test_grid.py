import json

import pytest

from hexrig.errors import InputError
from hexrig.inputs.grid import expand, expanded_chars


def test_a_whole_string_becomes_the_value_and_a_part_the_label():
    grid = {"op": ["relu", "tanh"], "x": {"flat": {"shape": [4]}}}
    assert list(expand({"id": "my/$op/$x", "op": "aten.$op.default", "args": ["$x"], "grid": grid})) == [
        {"id": "my/relu/flat", "op": "aten.relu.default", "args": [{"shape": [4]}]},
        {"id": "my/tanh/flat", "op": "aten.tanh.default", "args": [{"shape": [4]}]},
    ]


def test_axes_that_the_id_does_not_name_are_appended():
    grid = {"dim": [-1, None, [2, 3], 1e-05], "keep": {"kept": True}}
    ids = [case["id"] for case in expand({"id": "a", "args": ["$dim", "$keep"], "grid": grid})]
    assert ids == ["a-dim=neg1-kept", "a-dim=none-kept", "a-dim=2x3-kept", "a-dim=1e-05-kept"]


def test_an_axis_with_two_names_moves_them_together():
    grid = {"k, pad": {"small": [3, 1], "large": [7, 3]}}
    found = expand({"id": "$k", "args": [["$k", "$k"], "$pad"], "grid": grid})
    assert list(found) == [{"id": "small", "args": [[3, 3], 1]}, {"id": "large", "args": [[7, 7], 3]}]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"kk": [1]}, "unknown variable 'k'; nearest: kk"),
        ({"k": [1], "s": [1]}, "nothing uses the axis s"),
        ({"k": []}, "grid.k: an axis needs at least one value"),
        ({"k": [{"shape": [1]}]}, "tensors need labels"),
        ({"k, s": [1]}, "must be a list of 2 values"),
        ({"k": [1], "k, s": [[1, 2]]}, "two axes are named k"),
        ({"k": list(range(101)), "s": list(range(100))}, "it has 10,100 cases, and the limit is 10,000"),
    ],
)
def test_a_faulty_grid_is_refused_with_its_cause(grid, message):
    with pytest.raises(InputError, match=message):
        list(expand({"id": "a", "args": ["$k"], "grid": grid}))


def test_the_size_estimate_counts_each_use_of_a_long_value():
    definition = {"id": "a", "args": ["$x"] * 50 + ["$k"], "grid": {"x": {"long": [1] * 1000}, "k": [1, 2, 3]}}
    actual = sum(len(json.dumps(case)) for case in expand(definition))
    assert actual <= expanded_chars(definition) < 2 * actual
