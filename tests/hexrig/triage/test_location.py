import random
import re
from xml.etree import ElementTree

import pytest

from hexrig.judging.accuracy import Thresholds
from hexrig.triage.location import locate
from hexrig.triage.location.measurements import NodeErrors
from hexrig.triage.plot import sqnr_svg
from hexrig.triage.wording import remark
from tests.evidence import Evidence
from tests.outlines import ENCODING, call, chain, outline

LIMITS = Thresholds(min_sqnr_db=30)


def at(db, signal=100.0):
    return {"signal": signal, "noise": signal * 10 ** (-db / 20)}


def located(graph, is_quantizers=False, signal=100.0, more=None, **figures):
    """Each node's figures are its own, total and quantizer's SQNR, and its cost. `more` has its other fields."""
    nodes = {
        name: {kind: at(db, signal) for kind, db in zip(("own", "total", "quantizer", "cost"), decibels, strict=False)}
        | (more or {}).get(name, {})
        for name, decibels in figures.items()
    }
    return locate(graph, NodeErrors(nodes=nodes), LIMITS, is_quantizers)


def bad(location):
    return [node.name for node in location.nodes if node.is_bad]


def test_node_that_only_inherits_an_error_is_not_bad():
    found = located(chain(Evidence(), 3), n0=(45, 45), n1=(3, 3), n2=(45, 2))
    assert (found.kind, found.suspects) == ("own", ("n1",))
    assert [node.name for node in found.nodes if node.is_bad] == ["n1"]


def test_slightly_noisy_node_does_not_take_the_blame_for_a_broken_one():
    assert located(chain(Evidence(), 3), n0=(27, 27), n1=(2, 2), n2=(-8, -8)).first_bad == "n1"


def test_error_within_one_step_is_no_fault():
    assert located(chain(Evidence(), 1), signal=0.2, n0=(12, 12)).first_bad is None


def test_errors_that_add_up_are_told_from_a_broken_node():
    found = located(chain(Evidence(), 3), n0=(35, 35), n1=(35, 28), n2=(35, 20))
    assert (found.kind, found.first_bad) == ("accumulated", "n1")


def test_steep_fall_is_named_with_both_figures():
    found = located(chain(Evidence(), 3), n0=(74, 74), n1=(62, 17), n2=(70, 17))
    assert bad(found) == ["n1"]
    assert found.summary == (
        "On the HTP, SQNR falls from 74 to 17 dB at n1 (aten.relu.default). "
        "On the same inputs that node is 62 dB from PyTorch, so it magnifies the small errors of its inputs."
    )


def test_quantizer_is_blamed_where_it_costs_and_not_where_the_loss_shows():
    found = located(chain(Evidence(), 3), True, n0=(50, 50, 19, 11), n1=(50, 50, 18, 12), n2=(50, 50, 6, 33))
    assert (found.kind, found.first_bad, found.threshold_db, bad(found)) == ("quantizer", "n0", 10, ["n0", "n1"])


def test_neither_fault_hides_the_other():
    found = located(chain(Evidence(), 4), True, n0=(50, 50, 9, 9), n1=(0, 0, 9, 40), n2=(50, 0, 9), n3=(4, 0, 9))
    assert [(fault.kind, fault.node) for fault in found.faults] == [("own", "n1"), ("own", "n3"), ("quantizer", "n0")]
    assert bad(found) == ["n0", "n1", "n3"]


@pytest.mark.parametrize(("cut_off_db", "kind"), [(3, "clipped"), (30, "quantizer")])
def test_value_is_called_clipped_only_if_that_is_most_of_its_loss(cut_off_db, kind):
    clipping = {"calibrated": (0, 1), "seen": (0.1, 6), "noise": at(cut_off_db)["noise"]}
    found = located(chain(Evidence(), 1), True, more={"n0": {"loss": at(3), "clipping": clipping}}, n0=(50, 50, 3, 2))
    assert found.faults[0].kind == kind
    assert ("is clipped: calibrated for 0 to 1, seen from 0.1 to 6" in found.summary) == (kind == "clipped")


def test_folded_node_is_no_suspect_of_the_next_one():
    found = located(chain(Evidence(), 3), more={"n0": {"folded": ["n1"]}}, n0=(50, 50), n2=(3, 3))
    assert (found.suspects, found.nodes[2].folded_into) == (("n2",), "n0")


def random_study(draw):
    """Draws a graph whose nodes may be unread, integers, unquantized, coarse, broken or lossy."""
    evidence, calls, nodes = Evidence(), [], {}
    for number in range(draw.randint(1, 8)):
        earlier = ["x", *(each["name"] for each in calls)]
        kind = draw.choice(["quantized", "quantized", "float", "integer"])
        fields = {"encoding": ENCODING if kind == "quantized" else None}
        if kind == "integer":
            fields["value"] = {"dtype": "int64", "shape": [1]}
        calls.append(call(f"n{number}", "add", *draw.sample(earlier, min(len(earlier), draw.randint(1, 2))), **fields))
        signal, own = draw.choice([100, 100, 0.5]), draw.choice([200, 74, 74, 45, 33, 17, 2]) + draw.randint(-9, 0) / 10
        total = own - draw.choice([0, 0, 3, 12, 57])
        nodes[f"n{number}"] = {"own": at(own, signal), "total": at(total, signal)} if draw.random() < 0.85 else {}
        if kind == "quantized":
            nodes[f"n{number}"] |= {"quantizer": at(draw.uniform(0, 40)), "cost": at(draw.uniform(0, 60))}
    return outline(evidence, *calls), NodeErrors(nodes=nodes), draw.random() < 0.3


def test_sentence_agrees_with_the_table():
    draw, kinds = random.Random(16), set()
    for _ in range(600):
        graph, errors, is_quantizers = random_study(draw)
        found = locate(graph, errors, LIMITS, is_quantizers)
        rows, kinds = {node.name: node for node in found.nodes}, kinds | {fault.kind for fault in found.faults}
        named = [rows[name] for name in re.findall(r"\bn\d\b", found.summary)]

        # Each figure that it quotes is in the row of a node that it names, or is that of an input.
        figures = {db for row in named for db in (row.own_sqnr_db, row.sqnr_db, row.cost_db)}
        assert set(map(float, re.findall(r"(-?[\d.]+) dB", found.summary))) <= figures, found
        starts = set(map(float, re.findall(r"falls from (-?[\d.]+)", found.summary)))
        assert starts <= {row.sqnr_db for row in found.nodes}, found

        assert set(bad(found)) == {fault.node for fault in found.faults}, found
        assert set(bad(found)) <= {row.name for row in named} or " more" in found.summary, found
        for fault in found.faults:
            field = {"own": "own_sqnr_db", "accumulated": "sqnr_db", "quantizer": "cost_db"}[fault.kind]
            assert getattr(rows[fault.node], field) == fault.sqnr_db, found
        if "The first bad node is" in found.summary:
            assert found.first_bad == bad(found)[0], found

        # A low figure is a fault, or something says why not.
        low = [row for row in found.nodes if row.own_sqnr_db is not None and row.own_sqnr_db < 30]
        broken = {fault.node for fault in found.faults if fault.kind == "own"}
        for row in low:
            is_near_tie = graph.by_name[row.name].value.dtype == "int64" and row.own_sqnr_db >= 10
            assert (row.name in broken) != (is_near_tie or "off by only" in remark(row, found)), found
            assert (row.name in broken) == (not is_near_tie and (row.own_steps is None or row.own_steps > 1)), found
        if low and not broken:
            assert f"{min(row.own_sqnr_db for row in low):g} dB from PyTorch, but" in found.summary, found
        if re.search("no node .* is wrong", found.summary, re.IGNORECASE):
            assert all(row.sqnr_db is None or row.sqnr_db >= 30 for row in found.nodes), found
    assert kinds == {"own", "accumulated", "quantizer"}


def test_unread_constant_is_a_suspect_and_a_measured_input_is_not():
    graph = outline(Evidence(), call("full", "full"), call("conv", "conv2d", "x"), call("cat", "cat", "conv", "full"))
    assert located(graph, conv=(42, 42), cat=(3, 3)).suspects == ("full", "cat")


def test_plot_is_xml_in_which_a_file_name_stays_text():
    source = {"file": "<script>\x01&.py", "line": 3, "code": ""}
    graph = outline(Evidence(), call("a", "relu", "x"), call("b", "relu", "a", source=source))
    svg = ElementTree.fromstring(sqnr_svg(located(graph, a=(200, 200), b=(-90, 3))))
    assert "<script> &.py:3" in svg.findtext("{*}title")
    assert len(svg.findall("{*}circle")) == 4
    assert "first bad: b" in [text.text for text in svg.findall("{*}text")]
