"""A PyTorch graph as JSON, in the form of `hexrig.graph.Graph`."""

import math
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from hexrig_pipeline.process.messages import Json, dtype_name


def op_name(node: Node) -> str:
    """Such as `aten.mul.Tensor`, in the ATen and the edge dialect alike."""
    target = node.target
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    return str(getattr(target, "__name__", target))


def arguments(node: Node) -> dict[str, Any]:
    """A call's arguments by their names in the op's schema, defaults included."""
    schema = getattr(node.target, "_schema", None)
    if schema is None:
        return {str(position): value for position, value in enumerate(node.args)} | dict(node.kwargs)
    named = {parameter.name: parameter.default_value for parameter in schema.arguments}
    return named | dict(zip(named, node.args, strict=False)) | dict(node.kwargs)


def graph_data(program: ExportedProgram) -> Json:
    user_inputs = set(program.graph_signature.user_inputs)
    partitions: dict[str, int] = {}
    nodes = []
    for node in program.graph.nodes:
        data = {"name": node.name, "inputs": [source.name for source in node.all_input_nodes]}
        if node.op == "call_function":
            data |= {"op": op_name(node), "args": _plain_arguments(node)}
            if tag := node.meta.get("delegation_tag"):
                data["partition"] = partitions.setdefault(tag, len(partitions))
        elif node.op == "output":
            data["op"] = "output"
        else:
            data["op"] = "input" if node.name in user_inputs else "constant"
        nodes.append(data | _value_type(node) | _quantization(node))
    return {"nodes": nodes}


def _plain_arguments(node: Node) -> Json:
    return {name: _plain(value) for name, value in arguments(node).items() if not _holds_node(value)}


def _holds_node(value: object) -> bool:
    return any(map(_holds_node, value)) if isinstance(value, list | tuple) else isinstance(value, Node)


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bool | int | str | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def _value_type(node: Node) -> Json:
    value = node.meta.get("val")
    if isinstance(value, list | tuple) and value and node.op != "output":
        value = value[0]
    if not isinstance(value, torch.Tensor):
        return {}
    is_static = all(isinstance(size, int) for size in value.shape)
    return {"shape": list(value.shape) if is_static else None, "dtype": dtype_name(value.dtype)}


def _quantization(node: Node) -> Json:
    source = node.all_input_nodes[0].meta if node.all_input_nodes else {}
    as_read = source.get("requantize", {}).get(node.name) or source.get("quant_attrs")
    return {
        "quantization": _per_tensor(node.meta.get("quant_attrs") or {}),
        "input_quantization": _per_tensor(as_read or {}),
    }


def _per_tensor(encoding: Json) -> Json | None:
    fields = {name: encoding.get(name) for name in ("scale", "zero_point", "quant_min", "quant_max")}
    is_per_tensor = all(isinstance(value, int | float) and math.isfinite(value) for value in fields.values())
    return fields if is_per_tensor else None
