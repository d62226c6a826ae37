"""Describes a PyTorch graph as plain data, from which the service judges delegation and fusion."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from hexrig_pipeline.messages.graphs import Graph, GraphNode
from hexrig_pipeline.messages.tensors import Quantization
from hexrig_pipeline.process.outbox import dtype_name


def op_name(node: Node) -> str:
    """Gives the name of a node's op, such as `aten.mul.Tensor`, in the ATen and the edge dialect alike."""
    target = node.target
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    return str(getattr(target, "__name__", target))


def arguments(node: Node) -> dict[str, Any]:
    """Gives a call's arguments by their names in the op's schema, defaults included."""
    schema = getattr(node.target, "_schema", None)
    if schema is None:
        return {str(position): value for position, value in enumerate(node.args)} | dict(node.kwargs)
    named = {parameter.name: parameter.default_value for parameter in schema.arguments}
    return named | dict(zip(named, node.args, strict=False)) | dict(node.kwargs)


def graph_data(program: ExportedProgram) -> Graph:
    """Describes each node of a program: its op, arguments, shape, quantization and partition."""
    user_inputs = set(program.graph_signature.user_inputs)
    partitions: dict[str, int] = {}
    nodes = []
    for node in program.graph.nodes:
        data: GraphNode = {
            "name": node.name,
            "op": "input" if node.name in user_inputs else "constant",
            "inputs": [source.name for source in node.all_input_nodes],
            "quantization": _per_tensor(node.meta.get("quant_attrs") or {}),
            "input_quantization": _per_tensor(_first_input_encoding(node)),
        }
        if node.op == "call_function":
            data["op"], data["args"] = op_name(node), _plain_arguments(node)
            if tag := node.meta.get("delegation_tag"):
                data["partition"] = partitions.setdefault(tag, len(partitions))
        elif node.op == "output":
            data["op"] = "output"
        if (value := _first_tensor(node)) is not None:
            is_static = all(isinstance(size, int) for size in value.shape)
            data["shape"], data["dtype"] = list(value.shape) if is_static else None, dtype_name(value.dtype)
        nodes.append(data)
    return {"nodes": nodes}


def quantization_of(named: Mapping[str, Any]) -> Quantization:
    """Picks the encoding out of a quantize op's arguments, or out of a node's `quant_attrs`."""
    return {
        "scale": named["scale"],
        "zero_point": named["zero_point"],
        "quant_min": named["quant_min"],
        "quant_max": named["quant_max"],
    }


def _plain_arguments(node: Node) -> dict[str, object]:
    return {name: _plain(value) for name, value in arguments(node).items() if not _holds_node(value)}


def _holds_node(value: object) -> bool:
    return any(map(_holds_node, value)) if isinstance(value, list | tuple) else isinstance(value, Node)


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bool | int | str | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def _first_tensor(node: Node) -> torch.Tensor | None:
    value = node.meta.get("val")
    if isinstance(value, list | tuple) and value and node.op != "output":
        value = value[0]
    return value if isinstance(value, torch.Tensor) else None


def _first_input_encoding(node: Node) -> Mapping[str, Any]:
    source = node.all_input_nodes[0].meta if node.all_input_nodes else {}
    return source.get("requantize", {}).get(node.name) or source.get("quant_attrs") or {}


def _per_tensor(encoding: Mapping[str, Any]) -> Quantization | None:
    fields = [encoding.get(name) for name in Quantization.__annotations__]
    is_per_tensor = all(isinstance(value, int | float) and math.isfinite(value) for value in fields)
    return quantization_of(encoding) if is_per_tensor else None
