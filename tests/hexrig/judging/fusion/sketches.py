"""Small graphs and schematics, written in a line or two."""

from collections.abc import Mapping, Sequence
from typing import Any

from hexrig.graph import Graph, Node

IMAGE = (1, 32, 16, 16)

Entry = tuple[int, str, Sequence[int]]
"""A schematic's node: its id, its op and its inputs."""


def node(
    name: str,
    op: str,
    *inputs: str,
    shape: tuple[int, ...] = IMAGE,
    partition: int | None = 0,
    **args: Any,
) -> Node:
    op = op if "." in op or op in ("constant", "getitem") else f"aten.{op}.default"
    return Node(name=name, op=op, inputs=inputs, shape=shape, partition=partition, args=args)


def graph(*nodes: Node, weight: tuple[int, ...] = (32, 32, 3, 3)) -> Graph:
    """These nodes, after an input `x` and a weight `w`."""
    return Graph(nodes=(Node(name="x", op="input", shape=IMAGE), node("w", "constant", shape=weight), *nodes))


def schematic(before: Sequence[Entry], after: Sequence[Entry], names: Mapping[int, str]) -> str:
    lines = ["# python_pprint_graph_summary"]
    for title, entries in (("graph_before_optimization", before), ("graph_after_optimization", after)):
        lines.append(f"{title} = {{")
        for node_id, op, inputs in entries:
            sources = "".join(f"({source:#x},0)," for source in inputs)
            lines.append(f"\t{node_id:#018x}: {{\n\t\t'operation':'q::{op}',\n\t\t'inputs' : [{sources}],\n\t}},")
        lines.append("}")
    lines += ["qnn_name_translations = {", *(f"{key:#018x}: '{name}'," for key, name in names.items()), "}"]
    return "\n".join(lines)


def optimized(*chain: tuple[str, int], layer: str = "layer", activation: str = "act") -> str:
    """A layer (id 1), an activation (2) and a slice (3) that became a chain of (op, id it came from)."""
    ids = [position << 32 | origin for position, (_, origin) in enumerate(chain, 1)]
    return schematic(
        before=[
            (1, "QNN_Conv2d", []),
            (2, "QNN_Relu", [1]),
            (3, "QNN_StridedSlice", [2]),
            (4, "QNN_Relu", [3]),
        ],
        after=[(ids[position], op, ids[:position][-1:]) for position, (op, _) in enumerate(chain)],
        names={1: layer, 2: activation},
    )
