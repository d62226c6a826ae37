from xml.etree import ElementTree

from hexrig.judging.accuracy import Thresholds
from hexrig.triage.location import NodeErrors, locate
from hexrig.triage.plot import sqnr_svg
from tests.evidence import Evidence
from tests.outlines import call, chain, outline


def located(graph, is_quantizers=False, signal=100.0, **figures):
    """Each node's figures are its own, total and quantizer's SQNR."""
    nodes = {
        name: {
            kind: {"signal": signal, "noise": signal * 10 ** (-db / 20)}
            for kind, db in zip(("own", "total", "quantizer"), decibels, strict=False)
        }
        for name, decibels in figures.items()
    }
    return locate(graph, NodeErrors(nodes=nodes), Thresholds(min_sqnr_db=30), is_quantizers)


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


def test_quantizers_loss_is_traced_in_its_own_figure():
    found = located(chain(Evidence(), 3), True, n0=(5, 5, 35), n1=(50, 5, 0), n2=(50, 5, 0))
    assert (found.kind, found.first_bad, found.threshold_db) == ("quantizer", "n1", 10)


def test_quantizers_steepest_loss_is_blamed_not_its_last_straw():
    found = located(chain(Evidence(), 4), True, n0=(50, 50, 19.5), n1=(50, 50, 11.5), n2=(50, 50, 9.4), n3=(50, 50, 0))
    assert found.first_bad == "n1"
    assert found.summary.endswith("under the limit from n2.")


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
