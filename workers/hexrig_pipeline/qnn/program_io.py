"""Describes what a compiled program takes and gives, and turns a module's inputs into the program's."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from hexrig_pipeline.case.cases import CaseError, Sample
from hexrig_pipeline.case.graphs import quantization_of
from hexrig_pipeline.messages.tensors import Quantization, Tensor, TensorType
from hexrig_pipeline.process.layouts import laid_out
from hexrig_pipeline.process.outbox import Outbox, dtype_name
from hexrig_pipeline.qnn import backend


class QuantizedIoError(CaseError):
    """An input or output is tagged with a dtype that is not its encoding's."""


@dataclass(frozen=True)
class Encodings:
    """The encodings of a program's quantized inputs and outputs. Those that it keeps in float have no entry."""

    inputs: dict[int, Quantization] = field(default_factory=dict)
    outputs: dict[int, Quantization] = field(default_factory=dict)
    """Counted from the end, where -1 is the last: what a program changes comes before the module's own outputs."""


def quantized_io(edge: ExportedProgram) -> Encodings:
    """Reads the encodings of the inputs and outputs that the pass TagQuantIO has tagged in a lowered program."""
    for node in edge.graph.nodes:
        # The backend ignores the tag of a tensor that is not quantized, as at fp16, but BuildQuantIo would not.
        if not node.meta.get(backend.QCOM_QUANT_ATTRS):
            node.meta.pop(backend.QCOM_QUANTIZED_IO, None)
    names = set(edge.graph_signature.user_inputs)
    inputs = [node for node in edge.graph.find_nodes(op="placeholder") if node.name in names]
    outputs: Any = edge.graph.output_node().args[0]
    return Encodings(
        {at: _encoding(node) for at, node in enumerate(inputs) if is_tagged(node)},
        {at: _encoding(node) for at, node in enumerate(outputs, -len(outputs)) if is_tagged(node)},
    )


def is_tagged(node: object) -> bool:
    """Tells whether a node's tensor enters or leaves a delegate quantized."""
    return isinstance(node, Node) and bool(node.meta.get(backend.QCOM_QUANTIZED_IO))


def _encoding(node: Node) -> Quantization:
    dtype, named = node.meta[backend.QCOM_QUANTIZED_IO], node.meta[backend.QCOM_QUANT_ATTRS]
    place = f"lowering_options() tags {'the input ' + node.name if node.op == 'placeholder' else 'an output'}"
    if not isinstance(named.get("scale"), float):
        raise QuantizedIoError(f"{place} as quantized, which hexrig supports only with one scale for the tensor")
    encoding = quantization_of(named)
    bits = 8 if encoding["quant_max"] - encoding["quant_min"] < 2**8 else 16
    if dtype.is_floating_point or dtype.itemsize * 8 != bits:
        raise QuantizedIoError(f"{place} as {dtype_name(dtype)}, but it is quantized to {bits} bits")
    return encoding


def tensor_types(plan: Any, indices: list[int]) -> list[TensorType]:
    """Gives the dtype, shape and dim order of these values of a method's execution plan."""
    types = []
    for value in (plan.values[index].val for index in indices):
        found: TensorType = {
            "dtype": dtype_name(backend.get_scalar_type(value.scalar_type)),
            "shape": list(value.sizes),
        }
        if (order := list(value.dim_order)) != sorted(order):
            found["dim_order"] = order
        types.append(found)
    return types


def as_taken(sample: Sample, types: list[TensorType], encodings: dict[int, Quantization]) -> Sample:
    """Gives a sample as the program takes it: each tensor in its input's dim order, and quantized if that input is."""
    taken = []
    for at, (tensor, wanted) in enumerate(zip(sample, types, strict=True)):
        if encoding := encodings.get(at):
            steps = (tensor.float() * (1.0 / encoding["scale"])).round() + encoding["zero_point"]
            tensor = steps.clamp(encoding["quant_min"], encoding["quant_max"]).to(getattr(torch, wanted["dtype"]))
        taken.append(laid_out(tensor, wanted.get("dim_order")))
    return tuple(taken)


def stored_inputs(sample: Sample, types: list[TensorType], outbox: Outbox) -> list[Tensor]:
    """Stores a sample in the program's dim orders, since a phone's runner copies each file into memory as it is."""
    return [outbox.tensor(tensor, wanted.get("dim_order")) for tensor, wanted in zip(sample, types, strict=True)]
