"""Recognizes a model that comes quantized, after quantization-aware training or the user's own calibration."""

from torch.export import ExportedProgram
from torch.fx import Node

from hexrig_pipeline.case.graphs import arguments, op_name

QUANTIZING_NAMESPACES = ("quantized_decomposed.", "torchao.")
QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"
DEQUANTIZE = "quantized_decomposed.dequantize_per_tensor.default"
# The name that convert_pt2e gives each weight that it has quantized.
CONVERTED_WEIGHT = "_frozen_param"


def has_quantizing_ops(exported: ExportedProgram) -> bool:
    """Tells whether the graph quantizes or dequantizes anything."""
    return any(map(is_quantizing, exported.graph.nodes))


def is_quantizing(node: Node) -> bool:
    """Tells whether a node quantizes or dequantizes a tensor."""
    op = op_name(node)
    return op.startswith(QUANTIZING_NAMESPACES) and "quantize" in op.split(".")[1]


def is_converted(exported: ExportedProgram) -> bool:
    """Tells whether the graph is as convert_pt2e leaves it, with quantized activations or weights."""
    has_weights = any(CONVERTED_WEIGHT in name for name in (*exported.state_dict, *exported.constants))
    return bool(activation_bits(exported)) or (has_weights and has_quantizing_ops(exported))


def activation_bits(exported: ExportedProgram) -> set[int]:
    """Gives the widths of the tensors that the graph quantizes and dequantizes again."""
    return {
        _bits(node)
        for node in exported.graph.nodes
        if op_name(node) == QUANTIZE and any(op_name(user) == DEQUANTIZE for user in node.users)
    }


def _bits(node: Node) -> int:
    named = arguments(node)
    return int(named["quant_max"] - named["quant_min"]).bit_length()
