from collections.abc import Callable

import pytest

from hexrig.judging.diagnosis import diagnose
from hexrig.judging.diagnosis.op_names import op_of_node

Captured = Callable[[str], str]


def refusal(node: str) -> str:
    return (
        "<E> QnnBackend_validateOpConfig failed 3110\n"
        f"<E> Failed to validate op {node} with error 0xc26\n"
        "[WARNING] [Qnn ExecuTorch]: Qnn Backend op validation failed with error: 3110\n"
    )


def test_each_rejected_node_gets_one_diagnostic(captured: Captured) -> None:
    log = captured("rank6")
    found = diagnose(log)
    assert [(d.node, d.op, d.code, d.values, d.severity) for d in found] == [
        ("aten_view_copy_default_1", "aten.view_copy.default", 3110, {"rank": "6"}, "warning"),
        ("aten_permute_copy_default", "aten.permute_copy.default", 3110, {"rank": "6"}, "warning"),
        ("aten_view_copy_default", "aten.view_copy.default", 3110, {"rank": "6"}, "warning"),
    ]
    assert all(d.line and log.split("\n")[d.line - 1].endswith(d.message) for d in found)
    assert found[0].signature == found[2].signature != found[1].signature


@pytest.mark.parametrize(
    ("name", "kind", "op", "code", "constraint"),
    [
        ("linear_16bit_on_v68", "op_rejected", "aten.linear.default", 3110, "HTP v73 or later"),
        ("asymmetric_weight", "op_rejected", "aten.native_layer_norm.default", 3110, "symmetric"),
        ("no_fp16", "precision_unsupported", "aten.linear.default", 3110, "FP16"),
        ("builder_declined", "op_rejected", "aten.avg_pool2d.default", None, "divisor_override"),
        ("no_builder", "op_unsupported", "aten.mean.default", None, "builder"),
    ],
)
def test_reason_is_put_in_words(
    captured: Captured, name: str, kind: str, op: str, code: int | None, constraint: str
) -> None:
    first = diagnose(captured(name))[0]
    assert (first.kind, first.op, first.code, first.blame) == (kind, op, code, "program")
    assert constraint in (first.constraint or "")
    assert first.advice


def test_requested_datatypes_are_kept_and_supported_ones_are_not(captured: Captured) -> None:
    first = diagnose(captured("datatypes_then_cpu_kernel"))[0]
    requested = "in[0] FLOAT_16, in[1] SFIXED_POINT_8, in[2] SFIXED_POINT_32, out[0] FLOAT_16"
    assert first.values == {"qnn_op": "TransposeConv2d", "datatypes": requested}
    assert first.message.count("Unsupported input/output datatypes") == 1
    assert "BFLOAT" not in first.message


def test_datatype_tables_are_dropped_where_logcat_marks_each_row_an_error(captured: Captured) -> None:
    rows = [row for row in captured("datatypes_then_cpu_kernel").split("\n") if "<E>" in row or row[:3] == "   "]
    log = "\n".join(f"03-04 10:00:00.001   77   77 E QnnDsp  : {row}" for row in rows if "^" not in row)
    assert [d.node for d in diagnose(log) if d.kind != "unknown"] == [
        "aten_convolution_default",
        "aten_unsqueeze_copy_default",
    ]
    assert not any("QNN_DATATYPE" in d.message for d in diagnose(log))


def test_scale_mismatch_names_both_scales() -> None:
    reason = "This op is math invariant, input0 scale (0.25) and output0 scale (0.5) should be identical."
    [found] = diagnose(f"<E> {reason}\n" + refusal("aten_expand_copy_default_4"))
    assert (found.op, found.message) == ("aten.expand_copy.default", reason)
    assert (found.values["input_value"], found.values["output_value"]) == ("0.25", "0.5")


def test_unlisted_reason_is_tied_to_its_node_and_not_to_the_next() -> None:
    log = "<E> Stride 9 is too wide.\n" + refusal("aten_convolution_default") + refusal("aten_index_tensor")
    assert [(d.kind, d.node, "Stride" in d.message) for d in diagnose(log)] == [
        ("op_rejected", "aten_convolution_default", True),
        ("op_rejected", "aten_index_tensor", False),
    ]


def test_error_before_an_accepted_op_is_not_a_later_ops_reason() -> None:
    log = "<E> Odd.\n[QNN Partitioner Op Support]: aten.relu.default | True\n" + refusal("aten_index_tensor")
    assert [(d.kind, d.node) for d in diagnose(log)] == [
        ("unknown", None),
        ("op_rejected", "aten_index_tensor"),
    ]


def test_verdict_of_another_op_is_not_tied_to_the_node() -> None:
    log = refusal("aten_bmm_default") + "[QNN Partitioner Op Support]: aten.topk.default | False"
    assert [(d.op, d.node) for d in diagnose(log)] == [
        ("aten.bmm.default", "aten_bmm_default"),
        ("aten.topk.default", None),
    ]


def test_ops_without_builders_stay_apart() -> None:
    log = "\n".join(f"[QnnPartitioner] aten.{op}.default | No node visitor" for op in ("erf", "mean", "erf"))
    assert [d.op for d in diagnose(log)] == ["aten.erf.default", "aten.mean.default"]


@pytest.mark.parametrize(
    ("node", "op"),
    [
        ("aten_add_tensor_12", "aten.add.Tensor"),
        ("aten__to_copy_default", "aten._to_copy.default"),
        ("aten_sum_dim_int_list_1", "aten.sum.dim_IntList"),
        ("aten_pow_tensor_scalar", "aten.pow.Tensor_Scalar"),
        ("aten_max_pool2d_with_indices_default", "aten.max_pool2d_with_indices.default"),
        (
            "quantized_decomposed_quantize_per_tensor_default_2",
            "quantized_decomposed.quantize_per_tensor.default",
        ),
        (
            "quantized_decomposed_quantize_per_tensor_tensor",
            "quantized_decomposed.quantize_per_tensor.tensor",
        ),
        ("/encoder/MatMul", None),
    ],
)
def test_op_is_derived_from_its_node(node: str, op: str | None) -> None:
    assert op_of_node(node) == op
