from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hexrig.graph import Graph
from hexrig.judging.fusion import fusions
from hexrig.observation import CompileObservation, Lowering
from hexrig.result import CpuOp, Delegation, Diagnostic, Histogram, Result, Verdict
from hexrig_web.drawing import charts
from hexrig_web.drawing.layout import BOX_HEIGHT, BOX_WIDTH, lay_out
from hexrig_web.drawing.sketch import Box, folded
from hexrig_web.views.cell_graphs import CellGraphs
from hexrig_web.views.logs import Log
from tests.evidence import Evidence

CAPTURED = Path(__file__).parents[2] / "hexrig" / "judging" / "fusion" / "captured"


def captured_graphs(arch, **facts):
    evidence = Evidence()
    exported, lowered, schematic = (
        (CAPTURED / n).read_text() for n in ("exported.json", "lowered.json", f"v{arch}.schematic")
    )
    found = fusions(*map(Graph.model_validate_json, (exported, lowered)), [schematic], arch, "8a8w")
    lowering = Lowering(graph=evidence.blob(lowered), schematics=(evidence.blob(schematic),))
    compiled = CompileObservation(exported_graph=evidence.blob(exported), lowering=lowering)
    return CellGraphs(
        Result.model_construct(fusions=tuple(found), **{"verdict": Verdict.PASS} | facts), compiled, evidence.read
    )


def labels(pane, kind):
    return [box.label for box in pane.boxes if box.kind == kind]


def test_fused_pair_is_followed_from_the_module_into_the_htps_one_op():
    graphs = captured_graphs(75)
    exported, lowered, before, after = panes = [*graphs.of_torch(), *graphs.of_htp(1)]
    assert labels(exported, "fused") == ["conv2d", "batch_norm", "leaky_relu"]
    assert labels(lowered, "fused") == ["convolution", "prelu"]
    assert labels(before, "fused") == ["QNN_Conv2d_w_scale", "QNN_Prelu"]
    assert labels(after, "fused") == ["ConvLayer_s1.opt"]
    assert [link.kind for link in before.drawn(40).links].count("fused") == 1
    assert not any(box.label in ("constant", "$Const") for pane in panes for box in pane.boxes)


def test_cpu_op_is_marked_with_its_reason():
    node = CpuOp(node="aten_prelu_default", op="aten.prelu.default", cause="builder", reason="no slope")
    graphs = captured_graphs(69, delegation=Delegation(partitions=1, cpu_ops=(node.op,), cpu_nodes=(node,)))
    (box,) = [box for box in graphs.of_torch()[1].boxes if box.kind == "cpu"]
    assert (box.label, box.badge, box.tooltip.splitlines()[-1]) == ("prelu", "CPU", "On the CPU: no slope")


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, 30), max_size=3), max_size=25))
def test_no_boxes_overlap_and_each_link_runs_down_whatever_the_graph(inputs):
    drawing = lay_out([Box(str(at), "op", tuple(map(str, sources))) for at, sources in enumerate(inputs)])
    edges = {(source, at) for at, sources in enumerate(inputs) for source in sources if source < at}
    assert len(drawing.links) == len(edges)
    assert all(drawing.boxes[source].y < drawing.boxes[at].y for source, at in edges)
    assert all(BOX_WIDTH / 2 <= each.x <= drawing.width - BOX_WIDTH / 2 for each in drawing.boxes)
    for one, other in combinations(drawing.boxes, 2):
        assert abs(one.x - other.x) >= BOX_WIDTH or abs(one.y - other.y) >= BOX_HEIGHT


def test_long_graph_folds_around_its_fault_and_stays_connected():
    boxes = [Box(str(at), "add", (str(at - 1),), kind="cpu" if at == 500 else "op") for at in range(900)]
    shown = folded(boxes, 40)
    assert len(shown) <= 40
    assert {"0", "499", "500", "501", "899"} <= {box.name for box in shown}
    assert sum(int(box.label.split()[0]) if box.kind == "folded" else 1 for box in shown) == 900
    assert len(lay_out(shown).links) == len(shown) - 1


def test_one_failure_in_thousands_shows_in_a_bar():
    passes, failures = charts.segments({Verdict.PASS: 9999, Verdict.MISMATCH: 1}, 10_000)
    assert failures.width > 0.9
    assert passes.width + failures.width == pytest.approx(100, abs=0.02)


def test_histogram_in_steps_names_whole_steps():
    bins = charts.bins(Histogram(unit="steps", edges=(0, 0.5, 1.5, 2.5, 4.5), counts=(99, 0, 9, 0, 1)))
    assert [(each.label, each.height) for each in bins] == [("0", 1), ("≤½", 0), ("1", 0.5), ("2", 0), ("3-4", 0.151)]


def test_scatter_puts_a_loss_below_the_line_and_draws_equal_cells_once():
    scatter = charts.scatter([(40.0, 40.0)] * 1000, [charts.Sample(200.0, -150.0, "regressed", 1, "a")])
    assert scatter.crowd.count("M") == 1
    assert [(dot.x, dot.y) for dot in scatter.dots] == [(scatter.size, scatter.size)]


def test_log_is_numbered_as_diagnostics_number_it():
    log = Log.of("\ufeffone\x0cstill one\r\n\x1b[31mtwo\x1b[0m\r\nthree\r\n".encode(), {2})
    assert log.around(2, 5) == [(1, "one\x0cstill one", False), (2, "two", True), (3, "three", False)]


@pytest.mark.parametrize(
    ("named", "reduced_to", "exported", "lowered"),
    [
        ({"op": "aten.convolution.out"}, (), ["conv2d"], ["convolution"]),
        ({"op": "aten.softmax.int"}, (), [], []),
        ({}, (), [], []),
        ({}, ("conv2d",), ["conv2d"], []),
    ],
)
def test_error_marks_the_op_that_it_names_or_that_a_triage_leaves_and_no_other(named, reduced_to, exported, lowered):
    root = Diagnostic(kind="graph_prepare", blame="program", message="It broke.", signature="s", **named)
    graphs = captured_graphs(75, verdict=Verdict.COMPILE_ERROR, diagnostics=(root,))
    graphs.reduced_to = reduced_to
    assert [labels(pane, "bad") for pane in graphs.of_torch()] == [exported, lowered]
    assert graphs.is_error_unplaced == (not exported)
