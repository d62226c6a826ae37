from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexrig.judging.fusion import HtpNode, parse_schematic

TEXT = (Path(__file__).parent / "captured" / "v75.schematic").read_text()
WHOLE = parse_schematic(TEXT)


def test_reads_both_graphs_and_executorch_names() -> None:
    (prelu,) = WHOLE.ids_by_name["aten_prelu_default"]
    (conv,) = WHOLE.ids_by_name["aten_convolution_default"]

    assert len(WHOLE.before) + len(WHOLE.after) == TEXT.count("'operation'")
    assert WHOLE.before[prelu] == HtpNode(0x1E, "QNN_Prelu", (conv, 0x1D), "QUInt8", (1, 1, 1, 8), 0.0130882226, 2)
    assert "ConvLayer_s1.opt" in [node.op for node in WHOLE.became([prelu])]


def test_node_without_output_has_no_type() -> None:
    assert WHOLE.before[3] == HtpNode(3, "Output", (0x21,))


def test_crlf_reads_the_same() -> None:
    assert parse_schematic(TEXT.replace("\n", "\r\n")) == WHOLE


def test_truncated_file_is_never_complete() -> None:
    assert not any(parse_schematic(TEXT[:end]).is_complete for end in range(0, TEXT.rindex("}"), 97))


@pytest.mark.parametrize(
    ("old", "new"),
    [("'operation':'q::ConvLayer_s1.opt'", "'op': 1"), ("\n\t0x", "\n  0x"), ("0000001e: {", "0000011e: {")],
    ids=["an unreadable node", "another layout", "an input that is no node"],
)
def test_graph_that_is_not_fully_understood_is_empty(old: str, new: str) -> None:
    assert parse_schematic(TEXT.replace(old, new)).after == {}


def test_code_in_the_file_is_not_run(tmp_path: Path) -> None:
    marker = tmp_path / "ran"
    assert parse_schematic(f"open({str(marker)!r}, 'w')\n{TEXT}") == WHOLE
    assert not marker.exists()


@given(st.integers(0, len(TEXT)), st.integers(0, 50), st.text("0123456789xe.,-'{}[]()\n\t", max_size=60))
def test_damage_never_leaves_a_dangling_input(start: int, length: int, junk: str) -> None:
    after = parse_schematic(TEXT[:start] + junk + TEXT[start + length :]).after
    assert all(source in after for node in after.values() for source in node.inputs)
