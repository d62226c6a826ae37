"""A case's exported graph, with the value of each node for one sample.

It comes out of a batch and goes into a case file, so names are identifiers and all else is written as a literal.
"""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import JsonValue, StringConstraints

from hexrig.findings import Place, SourceLine
from hexrig.graph import Quantization
from hexrig.observation import Blob, TensorType
from hexrig.record import Record

Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Spread(Record):
    """The range, mean and deviation of a tensor's elements, from which similar ones can be drawn."""

    low: float
    high: float
    mean: float
    std: float


class Value(TensorType):
    """The tensor that a node gave for the sample."""

    data: Blob | None = None
    """None for a huge tensor."""
    spread: Spread | None = None
    """None unless all elements are finite."""


class OutlineNode(Record):
    """A node of the exported graph, with all that is needed to write it into a case file."""

    name: Identifier
    op: str
    kind: Literal["input", "parameter", "buffer", "call", "item", "opaque"]
    """An item is one of a call's several results. A case file can't make an opaque call."""
    reads: tuple[Identifier, ...] = ()
    args: dict[str, JsonValue] = {}
    """In order. A dict in them stands for a `node`, a constant of `torch`, or a `number` that JSON lacks."""
    keywords: dict[Identifier, JsonValue] = {}
    value: Value | None = None
    encoding: Quantization | None = None
    is_output: bool = False
    source: SourceLine | None = None
    module: str | None = None


class Outline(Record):
    """An exported graph, with its values for one sample."""

    nodes: tuple[OutlineNode, ...]
    """In topological order."""

    @cached_property
    def by_name(self) -> dict[str, OutlineNode]:
        """Gives each node by its name."""
        return {node.name: node for node in self.nodes}

    @cached_property
    def users(self) -> dict[str, list[OutlineNode]]:
        """Gives the nodes that read each node, by its name."""
        users: dict[str, list[OutlineNode]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for name in node.reads:
                users[name].append(node)
        return users

    @cached_property
    def calls(self) -> tuple[str, ...]:
        """Gives the names of the nodes that call an op, in order."""
        return tuple(node.name for node in self.nodes if node.kind == "call")

    def maker(self, name: str) -> OutlineNode:
        """Gives the node that computes a value: the call that a `getitem` selects from, or else the node itself."""
        node = self.by_name[name]
        return self.maker(node.reads[0]) if node.kind == "item" else node

    def place(self, name: str) -> Place:
        """Gives a node's op, source line and module, which for a `getitem` are those of its call."""
        maker = self.maker(name)
        return Place(name=name, op=maker.op, source=maker.source, module=maker.module)
