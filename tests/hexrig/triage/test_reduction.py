import ast

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexrig.case import SourceCase
from hexrig.inputs.case_file import check_case
from hexrig.triage.case_text import case_text
from hexrig.triage.cut import Cut
from hexrig.triage.reduction import ever_smaller
from tests.evidence import Evidence
from tests.outlines import call, chain, outline, value

NETWORK = chain(Evidence(), 40)


def reduced(fails, guess=(), graph=NETWORK):
    trials = []
    cuts = list(ever_smaller(graph, frozenset(guess), True, lambda cut: trials.append(cut) or fails(cut)))
    return cuts[-1] if cuts else None, len(trials)


@given(st.sets(st.sampled_from(NETWORK.calls), min_size=1, max_size=3), st.sets(st.sampled_from(NETWORK.calls)))
def test_just_the_needed_ops_are_left_whatever_the_guess(needed, guess):
    assert reduced(lambda cut: needed <= cut.calls, guess)[0].calls == needed


@pytest.mark.parametrize(("guess", "most_trials"), [(["n20"], 2), (["n21"], 6), ([], 14)])
def test_search_is_short(guess, most_trials):
    assert reduced(lambda cut: "n20" in cut.calls, guess)[1] <= most_trials


def test_only_sizes_that_do_not_matter_shrink():
    graph = outline(Evidence(), call("a", "relu", "x"), shape=(1, 64, 5, 100))
    cut, _ = reduced(lambda cut: (shape := cut.shape_of(cut.leaves[0]))[2] == 5 and shape[3] > 4, graph=graph)
    assert cut.shape_of(cut.leaves[0]) == (1, 2, 5, 8)
    assert cut.seeded == {"x"}


def test_encodings_are_given_up_only_if_they_hide_the_fault():
    assert reduced(lambda cut: True)[0].keeps_encodings
    assert not reduced(lambda cut: not cut.keeps_encodings)[0].keeps_encodings
    assert reduced(lambda cut: False)[0] is None


def test_case_file_has_the_ops_their_real_inputs_and_their_encodings():
    evidence = Evidence()
    graph = outline(
        evidence,
        call("scores", "tanh", "x", value=value(evidence, np.array([[0.1, 2], [3, 4]], dtype=np.float32))),
        call("relu_", "relu_", "scores"),
        call("max_7", "max", "relu_", args={"dim": 1, "fill": {"number": "-inf"}}, value=None, encoding=None),
        {"name": "getitem_4", "op": "getitem", "kind": "item", "reads": ["max_7"], "args": {"index": 0}},
        call("last", "relu", "getitem_4"),
    )
    text = case_text(Cut(graph, frozenset({"relu_", "max_7"}), True), "Why.", {"min_sqnr_db": 20}, evidence.read)
    assert (
        "    def forward(self, x):\n"
        "        relu = aten.relu.default(x)\n"
        '        max_1 = aten.max.default(relu, 1, float("-inf"))\n'
        "        getitem = max_1[0]\n"
        "        return getitem\n"
    ) in text
    assert "torch.tensor([0.1, 2.0, 3.0, 4.0]).reshape([2, 2])" in text
    assert '"relu": (0.1, 128)' in text
    assert check_case(SourceCase(id="c", source=text)).expect.min_sqnr_db == 20


def test_text_from_a_batch_never_becomes_code():
    evidence, attack = Evidence(), "\nboom()\r'); boom('"
    args = {"mode": attack, "dtype": {"torch": "x; boom()"}}
    graph = outline(evidence, call("a", "relu", "x", args=args, source={"file": attack, "line": 1, "code": attack}))
    tree = ast.parse(case_text(Cut(graph, frozenset("a"), False), attack, {}, evidence.read))
    assert "boom" not in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


@pytest.mark.parametrize("shape", [(), (3,), (4, 8), (40, 8)])
def test_weight_with_a_long_name_is_valid_python(shape):
    evidence = Evidence()
    weight = {"name": "layer_" * 20, "op": "constant", "kind": "parameter"}
    graph = outline(evidence, weight, call("a", "mul", "x", weight["name"]), shape=shape)
    text = case_text(Cut(graph, frozenset("a"), False), "", {}, evidence.read)
    ast.parse(text)
    assert ("unpacked(" in text) == (shape == (40, 8))
