"""A mismatch's sentence, signature and table tell one story."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexrig.case import Expectation
from hexrig.graph import Graph, Node
from hexrig.judging.judge import judge
from hexrig.observation import CpuNode, ExecuteObservation, HalfLoss, Lowering, Output, Reference, Sample
from tests.evidence import SIGNAL, Evidence


def off_by(decibels, values=SIGNAL):
    return (values * (1 + 10 ** (-decibels / 20))).astype(np.float32)


class Cell(Evidence):
    def judged(self, results, references=None, precision="fp16", expect=None, ops=("aten.mul.Tensor",), **facts):
        """`results` has a list of outputs for each sample, and `references` the fields of each reference."""
        tensors = {name: self.tensor(each) for name, each in (references or {}).items() if name.endswith("_value")}
        reference = Reference(**{"float_value": self.tensor(SIGNAL)} | (references or {}) | tensors)
        chain = ["input", *ops, "output"]
        nodes = [Node(name=f"n{at}", op=op, inputs=(f"n{at - 1}",) if at else ()) for at, op in enumerate(chain)]
        compiled = self.compiled(
            exported_graph=self.blob(Graph(nodes=nodes).model_dump_json()),
            outputs=[Output(name=f"out{at}", op=ops[-1], position=at) for at in range(len(results[0]))],
            samples=[Sample(inputs=(), references=[reference] * len(each)) for each in results],
            **facts,
        )
        executed = ExecuteObservation(executor="emulator", outputs=[map(self.tensor, each) for each in results])
        return judge(precision, "SM8650", Expectation(**expect or {}), compiled, executed, self.read, "mine")


@pytest.fixture
def cell():
    return Cell()


@given(st.lists(st.lists(st.floats(1, 60), min_size=2, max_size=2), min_size=1, max_size=4))
def test_table_sentence_and_signature_quote_the_worst_figure(figures):
    judgement = Cell().judged([[off_by(each) for each in sample] for sample in figures])
    quoted = judgement.accuracy.quoted_db
    assert quoted == pytest.approx(min(map(min, figures)), abs=0.02)
    assert f"{quoted:.1f} dB" in judgement.summary
    if judgement.verdict == "mismatch":
        low = int(quoted // 10) * 10
        assert judgement.signature.endswith(f":{low}-{low + 10}dB" if low else ":<10dB")


def test_figure_against_float_is_quoted_where_it_alone_fails(cell):
    judgement = cell.judged([[off_by(6)]], {"quantized_value": off_by(6)}, "8a8w")
    assert (judgement.accuracy.sqnr_db, judgement.accuracy.quoted_db) == (200, 6)
    assert "against float is 6.0 dB" in judgement.summary


@pytest.mark.parametrize(
    ("ops", "subject"),
    [
        (("aten.alias.default", "a"), "a"),
        (("a", "b", "a"), "a+b"),
        (("a", "b", "c", "d"), "model(mine)"),
    ],
)
def test_only_a_lone_op_is_blamed_by_itself(cell, ops, subject):
    judgement = cell.judged([[-SIGNAL]], ops=ops)
    assert judgement.signature == f"mismatch:{subject}:out0:sqnr:<10dB"
    assert (judgement.former_signature or judgement.signature) == f"mismatch:{ops[-1]}:out0:sqnr:<10dB"


def test_mismatch_shows_its_cpu_ops(cell):
    lowering = Lowering(partitions=1, cpu_nodes=(CpuNode(node="sort", op="aten.sort.default"),))
    assert cell.judged([[-SIGNAL]], lowering=lowering).summary.endswith("On the CPU: aten.sort.default.")


@pytest.mark.parametrize(
    ("program_db", "loss", "expect", "verdict"),
    [
        (24, HalfLoss(sqnr_db=25), None, "pass"),
        (18, HalfLoss(sqnr_db=25), None, "mismatch"),
        (30, HalfLoss(sqnr_db=50), None, "mismatch"),
        (8, HalfLoss(sqnr_db=8), None, "mismatch"),
        (24, HalfLoss(sqnr_db=25, overflow="mul"), None, "mismatch"),
        (24, HalfLoss(sqnr_db=25), {"min_sqnr_db": 35}, "mismatch"),
    ],
)
def test_backend_may_have_twice_the_error_of_half_precision_alone(cell, program_db, loss, expect, verdict):
    judgement = cell.judged([[off_by(program_db)]], {"half_loss": loss}, expect=expect)
    assert judgement.verdict == verdict
    assert f"half precision alone gives {loss.sqnr_db:.1f} dB" in judgement.summary


@pytest.mark.parametrize("overflowed", [np.inf, np.nan])
@pytest.mark.parametrize("places", [slice(0, 1), slice(None)])
@pytest.mark.parametrize(("gain", "verdict"), [(1, "pass"), (-1, "mismatch"), (np.nan, "mismatch")])
def test_float_module_judges_where_the_quantized_graph_overflows(cell, overflowed, places, gain, verdict):
    quantized, program = SIGNAL.copy(), SIGNAL.copy()
    quantized[places] = overflowed
    program[places] *= gain
    assert cell.judged([[program]], {"quantized_value": quantized}, "8a8w").verdict == verdict
