"""Describes the exported graph as data, with each node's value, so that a part of it can become a case file."""

import math
import operator
import re
from pathlib import Path

import torch
from torch.fx import GraphModule, Node

from hexrig_pipeline import FOLDER
from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.messages.studies import OutlineNode, SourceLine, Value
from hexrig_pipeline.process.layouts import dim_order_of
from hexrig_pipeline.process.outbox import Outbox, dtype_name
from hexrig_pipeline.study.recording import Values

MAX_STORED_BYTES = 16 * 2**20
FRAME = re.compile(r'File "(.+)", line (\d+), in .*\n(?! *File ")(.*)')
NOT_THE_USERS = (f"{Path(torch.__file__).parent}/", f"{FOLDER}/", "<")
# Export spells out these defaults.
NOISE = ("device", "layout", "pin_memory")


class _NotData(Exception):  # noqa: N818
    """An argument that JSON can't hold."""


def outline(graph: GraphModule, values: Values, outbox: Outbox) -> list[OutlineNode]:
    """Describes each node with its arguments, its value and the line of the user's code that made it."""
    parameters = dict(graph.named_parameters(remove_duplicate=False))
    outputs = set(graph.graph.output_node().all_input_nodes)
    nodes = []
    for node in graph.graph.nodes:
        data: OutlineNode = {"name": node.name, "op": op_name(node), "kind": "opaque", "is_output": node in outputs}
        if node.op == "placeholder":
            data |= {"kind": "input", "op": "input"}
        elif node.op == "get_attr":
            data |= {"kind": "parameter" if node.target in parameters else "buffer", "op": "constant"}
        elif node.users or (node.name in values and node.op != "output"):
            reads = [source.name for source in node.all_input_nodes]
            data = _as_call(node, data | {"reads": reads, "source": source_line(node), "module": _module_path(node)})
        else:
            continue
        if node.name in values:
            data["value"] = _value(values[node.name], outbox, is_input=node.op == "placeholder")
        nodes.append(data)
    return nodes


def _as_call(node: Node, opaque: OutlineNode) -> OutlineNode:
    """Adds the call's arguments. An op that a case file can't call stays opaque: a cut can only take its value."""
    if node.target is operator.getitem:
        return opaque | {"kind": "item", "args": {"index": node.args[1]}}
    if not isinstance(node.target, torch._ops.OpOverload) or node.target.namespace != "aten":
        return opaque
    names = [parameter.name for parameter in node.target._schema.arguments]
    try:
        args = dict(zip(names, map(_argument, node.args), strict=False))
        kwargs = {name: _argument(value) for name, value in node.kwargs.items() if name not in NOISE}
    except _NotData:
        return opaque
    return opaque | {"kind": "call", "args": args, "keywords": kwargs}


def _argument(value: object) -> object:
    if isinstance(value, Node):
        return {"node": value.name}
    if isinstance(value, list | tuple):
        return [_argument(item) for item in value]
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return {"torch": str(value).removeprefix("torch.")}
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": str(value)}
    if isinstance(value, torch.device):
        return str(value)
    if isinstance(value, bool | int | float | str | None):
        return value
    raise _NotData


def _value(tensor: torch.Tensor, outbox: Outbox, is_input: bool) -> Value:
    data: Value = {"dtype": dtype_name(tensor.dtype), "shape": list(tensor.shape)}
    # Inside a program the layouts are the backend's, so only an input's can matter.
    if order := dim_order_of(tensor) if is_input else None:
        data["dim_order"] = order
    if tensor.nbytes <= MAX_STORED_BYTES:
        data["data"] = outbox.tensor(tensor, order)["data"]
    if tensor.numel() and not tensor.is_complex() and (real := tensor.double()).isfinite().all():
        figures = (real.min(), real.max(), real.mean(), real.std(correction=0))
        low, high, mean, std = (figure.nan_to_num().item() for figure in figures)
        data["spread"] = {"low": low, "high": high, "mean": mean, "std": std}
    return data


def source_line(node: Node) -> SourceLine | None:
    """Gives the innermost line of source outside torch that made a node."""
    frames = FRAME.findall(f"{node.meta.get('stack_trace') or ''}\n")
    for file, line, code in reversed(frames):
        if not file.startswith(NOT_THE_USERS):
            return {"file": file.rpartition("site-packages/")[2], "line": int(line), "code": code.strip()}
    return None


def _module_path(node: Node) -> str | None:
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return (paths[-1] or None) if paths else None
