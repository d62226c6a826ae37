from itertools import product

import pytest

from hexrig.errors import InputError
from hexrig.reach import CellReach, Reach, line_key
from hexrig_cli.patches.changed_code import edits_of
from hexrig_cli.patches.halving import suspects
from hexrig_cli.patches.picking import candidates, taken_in_turn, unreached

FILE = "builders/op_pad.py"
BUILDER = """LIMIT = 4


class Pad:
    target = ["aten.pad.default"]

    def define_node(self, node):
        mode = node.args[2]
        if mode == "reflect":
            scheme = 1
        else:
            scheme = 0
        return scheme
"""


def ran(*numbers):
    return {FILE: {"Pad.define_node": {number: line_key(BUILDER.splitlines()[number - 1]) for number in numbers}}}


REACH = Reach.of(
    [
        CellReach("op/conv/padded", ran(8, 9, 12, 13), ["aten.pad.default", "aten.conv2d.default"]),
        CellReach("op/relu/plain", {}, ["aten.relu.default"]),
        CellReach("op/pad/constant", ran(8, 9, 12, 13), ["aten.pad.default"]),
        CellReach("op/pad/reflect", ran(8, 9, 10, 13), ["aten.pad.default"]),
    ]
)
PADDING = ["op/pad/constant", "op/pad/reflect", "op/conv/padded"]


def picked(after, file=FILE, before=BUILDER):
    edits = edits_of(file, before and before.encode(), after and after.encode())
    return [pick.case for pick in taken_in_turn(candidates(edits, REACH))]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("scheme = 1", "scheme = 2", ["op/pad/reflect"]),
        ("scheme = 0", "scheme = 2", ["op/pad/constant", "op/conv/padded"]),
        ("node.args[2]", "node.args[3]", ["op/pad/constant", "op/conv/padded", "op/pad/reflect"]),
        ('"aten.pad.default"]', '"aten.pad.default", "aten.relu.default"]', [*PADDING, "op/relu/plain"]),
        ("LIMIT = 4", "LIMIT = 5", PADDING),
        ("scheme = 1", "scheme = (  # one\n1)", []),
    ],
)
def test_cases_follow_the_changed_lines(old, new, expected):
    assert sorted(picked(BUILDER.replace(old, new))) == sorted(expected)


def test_ops_own_cases_come_first():
    assert picked(BUILDER.replace("node.args[2]", "node.args[3]")) == PADDING


def test_new_builder_gets_the_cases_of_its_op_and_a_deleted_one_those_that_ran_it():
    assert picked(BUILDER.replace("aten.pad", "aten.relu"), "builders/op_relu.py", None) == ["op/relu/plain"]
    assert sorted(picked(None)) == sorted(PADDING)


def test_statement_that_moves_out_of_a_branch_is_a_change():
    assert picked(BUILDER.replace("        return scheme", "            return scheme"))


@pytest.mark.parametrize("saved", [lambda text: text.replace("\n", "\r\n"), lambda text: f"\ufeff{text}", str.rstrip])
def test_file_as_people_save_it_changes_nothing_more(saved):
    assert picked(saved(BUILDER)) == []
    assert picked(saved(BUILDER.replace("scheme = 1", "scheme = 2")), before=saved(BUILDER)) == ["op/pad/reflect"]


def test_broken_file_is_named():
    with pytest.raises(InputError, match=r"op_pad\.py is not valid Python"):
        picked("def (")


def test_new_lines_that_no_case_ran_are_named():
    after = BUILDER.replace("scheme = 1", "scheme = 2").replace("scheme = 0", "scheme = 3")
    edits = edits_of(FILE, BUILDER.encode(), after.encode())
    only_constant = Reach.of([CellReach("op/pad/constant", ran(8, 9, 12, 13), [])])
    assert (unreached(edits, only_constant), unreached(edits, REACH)) == ([f"Pad.define_node in {FILE}, line 10"], [])


def test_halving_always_holds_the_guilty_commit_and_only_skipped_ones_besides():
    for guilty, silent in product(range(1, 8), product([False, True], repeat=6)):
        skipped = {place for place, is_silent in enumerate(silent, 1) if is_silent}
        found = suspects(8, lambda place: None if place in skipped else place >= guilty)  # noqa: B023
        assert guilty in found
        assert set(found[:-1]) <= skipped


def test_halving_tries_few_commits():
    tried = []
    assert list(suspects(1025, lambda place: tried.append(place) or place >= 700)) == [700]
    assert len(tried) == 10
