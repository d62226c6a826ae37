"""A PyTorch graph as plain data."""

from functools import cached_property

from pydantic import JsonValue

from hexrig.record import Record


class Quantization(Record):
    """Per-tensor encoding: real = scale × (stored − zero_point)."""

    scale: float
    zero_point: int
    quant_min: int
    quant_max: int


class Node(Record):
    """One op of a graph, or one of its inputs, constants or outputs."""

    name: str
    op: str
    """Such as `aten.conv2d.default` or `getitem`; else `input`, `constant` or `output`."""
    inputs: tuple[str, ...] = ()
    args: dict[str, JsonValue] = {}
    """The arguments that are not tensors, by their names in the op's schema, defaults included."""
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    quantization: Quantization | None = None
    input_quantization: Quantization | None = None
    """That of the first input as this node reads it, after any requantizing."""
    partition: int | None = None
    """In a lowered graph: the HTP partition, in the order of compiling, or None for the CPU."""


class Graph(Record):
    """An exported or lowered graph."""

    nodes: tuple[Node, ...]
    """In topological order."""

    @cached_property
    def by_name(self) -> dict[str, Node]:
        """Gives each node by its name."""
        return {node.name: node for node in self.nodes}

    @cached_property
    def users(self) -> dict[str, list[Node]]:
        """Gives the nodes that read each node, by its name."""
        users: dict[str, list[Node]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for name in dict.fromkeys(node.inputs):
                users.setdefault(name, []).append(node)
        return users


def op_matches(name: str, op: str) -> bool:
    """Tells whether a user's `name` means `op`: `aten.mul.Tensor`, `aten.mul` and `mul` all mean the first."""
    return f".{name}." in f".{op}." and (op == name or name not in (op.split(".")[0], op.split(".")[-1]))
