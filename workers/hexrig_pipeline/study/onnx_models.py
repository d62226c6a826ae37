"""Exports a graph to ONNX, with the same scales and zero points if it is quantized.

It needs the packages that the worker installs for ONNX Runtime, so only `second_front_end` imports it.
"""

from typing import Any

import numpy
import onnx_ir as ir
import torch
from onnxscript import opset21 as op
from torch.fx import GraphModule

from hexrig_pipeline.case.cases import Sample, copied

# The first that quantizes to 16 bits.
OPSET = 21
STORED_TYPES = (numpy.uint8, numpy.int8, numpy.uint16, numpy.int16, numpy.int32)


def onnx_model(graph: GraphModule, example: Sample) -> bytes:
    """Gives the bytes of an ONNX file for the graph."""
    ops = torch.ops.quantized_decomposed
    translations: dict[Any, Any] = {
        ops.quantize_per_tensor.default: _quantize,
        ops.dequantize_per_tensor.default: _dequantize,
        ops.dequantize_per_channel.default: _dequantize_channels,
    }
    program = torch.onnx.export(
        graph,
        copied(example),
        dynamo=True,
        verbose=False,
        optimize=False,
        opset_version=OPSET,
        custom_translation_table=translations,
    )
    assert program
    for node in program.model.graph:
        if node.op_type == "QuantizeLinear":
            # PyTorch holds 16 bits in int32, and the exporter has copied that type.
            node.outputs[0].dtype = _zero_point_type(node)
    program.optimize()
    return bytes(program.model_proto.SerializeToString())


def _constant(value: float, dtype: Any) -> Any:
    return op.Constant(value=ir.tensor(numpy.array(value, dtype)))


def _zero_point_type(quantize: Any) -> Any:
    return quantize.inputs[2].producer().attributes["value"].value.dtype


# The exporter reads these signatures, and takes each `int` or `float` for an attribute.
def _quantize(x: Any, scale: float, zero_point: int, quant_min: int, quant_max: int, dtype: int) -> Any:
    stored = next(
        each for each in STORED_TYPES if numpy.iinfo(each).min <= quant_min < quant_max <= numpy.iinfo(each).max
    )
    return op.QuantizeLinear(x, _constant(scale, numpy.float32), _constant(zero_point, stored))


def _dequantize(
    x: Any, scale: float, zero_point: int, quant_min: int, quant_max: int, dtype: int, out_dtype: int = -1
) -> Any:
    source = x.producer()
    stored = _zero_point_type(source) if source and source.op_type == "QuantizeLinear" else x.dtype
    return op.DequantizeLinear(x, _constant(scale, numpy.float32), _constant(zero_point, stored.numpy()))


def _dequantize_channels(
    x: Any, scales: Any, zero_points: Any, axis: int, quant_min: int, quant_max: int, dtype: int, out_dtype: int = -1
) -> Any:
    zeros = None if zero_points is None else op.Cast(zero_points, to=x.dtype)
    return op.DequantizeLinear(x, op.Cast(scales, to=ir.DataType.FLOAT), zeros, axis=axis)
