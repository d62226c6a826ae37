"""Turns a PyTorch graph's nodes into boxes to draw, marked with what the verdict's rules found."""

from collections.abc import Mapping
from typing import NamedTuple

from hexrig.graph import Graph, Node
from hexrig_web.drawing.sketch import Box

VALUES = ("input", "constant", "output")


class Mark(NamedTuple):
    """What a result says of a node, such as that it is wrong, fused or on the CPU."""

    kind: str
    badge: str
    reason: str
    group: int | None = None


def torch_boxes(graph: Graph, marks: Mapping[str, Mark]) -> list[Box]:
    """Makes boxes for a graph's nodes.

    Weights, and what only converts them, would triple the boxes, so they show only where they are marked.
    """
    weights: set[str] = set()
    for node in graph.nodes:
        is_derived = bool(node.inputs) and weights.issuperset(node.inputs)
        is_result = node.op == "output" or any(user.op == "output" for user in graph.users[node.name])
        if (node.op == "constant" or is_derived) and not is_result and node.name not in marks:
            weights.add(node.name)
    has_partitions = len({node.partition for node in graph.nodes} - {None}) > 1
    return [
        _box(node, marks.get(node.name), has_partitions, [graph.by_name[n] for n in node.inputs if n in weights])
        for node in graph.nodes
        if node.name not in weights
    ]


def short_op(op: str) -> str:
    """Gives an op's bare name: `conv2d` for `aten.conv2d.default`."""
    return op.split(".")[1] if "." in op else op


def tensor_type(dtype: str | None, shape: tuple[int, ...] | None) -> str:
    """Spells a dtype and a shape, such as `float32 1×8`."""
    return f"{dtype or ''} {'×'.join(map(str, shape)) or 'scalar'}".strip() if shape is not None else ""


def _box(node: Node, mark: Mark | None, has_partitions: bool, weights: list[Node]) -> Box:
    encoding = node.quantization
    details = [
        f"{node.name}: {node.op}",
        tensor_type(node.dtype, node.shape),
        *(f"constant: {tensor_type(each.dtype, each.shape)}" for each in weights),
        *(f"{name} = {value}" for name, value in node.args.items()),
        f"scale {encoding.scale:.4g}, zero point {encoding.zero_point}" if encoding else "",
        mark.reason if mark else "",
    ]
    partition = f"HTP {node.partition + 1}" if has_partitions and node.partition is not None else ""
    bits = f"q{(encoding.quant_max - encoding.quant_min).bit_length()}" if encoding else None
    return Box(
        name=node.name,
        label=short_op(node.op),
        inputs=node.inputs,
        note=tensor_type(bits or node.dtype, node.shape),
        tooltip="\n".join(filter(None, details)),
        kind=mark.kind if mark else "value" if node.op in VALUES else "op",
        badge=mark.badge if mark else partition,
        group=mark.group if mark else None,
    )
