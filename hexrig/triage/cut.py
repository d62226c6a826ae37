"""A cut: some of a graph's ops, fed with the values that they had in the whole."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

from hexrig.triage.outline import Outline, OutlineNode


@dataclass(frozen=True)
class Cut:
    """A part of a graph that can be tried by itself, perhaps with smaller shapes or seeded values."""

    outline: Outline
    calls: frozenset[str]
    keeps_encodings: bool
    sizes: Mapping[int, int] = field(default_factory=dict)
    """A dim of one of these sizes is cut short, in every tensor and every argument that is a shape."""
    seeded: frozenset[str] = frozenset()
    """The leaves whose values are drawn anew, with the same spread."""

    @cached_property
    def nodes(self) -> list[OutlineNode]:
        """Gives its calls, with the `getitem` nodes that select their results."""
        outline = self.outline
        return [node for node in outline.nodes if outline.maker(node.name).name in self.calls]

    @cached_property
    def leaves(self) -> list[OutlineNode]:
        """Gives what the cut reads and does not compute: its inputs and weights."""
        read = {name for node in self.nodes for name in node.reads} - {node.name for node in self.nodes}
        return [node for node in self.outline.nodes if node.name in read]

    @cached_property
    def outputs(self) -> list[OutlineNode]:
        """Gives its nodes that are outputs of the model, or that nothing in the cut reads."""
        read = {name for node in self.nodes for name in node.reads}
        # An item that the model never used is no output of its part either.
        unused = {node.name for node in self.nodes if node.kind == "item" and not self.outline.users[node.name]}
        return [node for node in self.nodes if node.value and (node.is_output or node.name not in read | unused)]

    @property
    def is_runnable(self) -> bool:
        """Tells whether it has an output, and a value for every leaf."""
        return bool(self.outputs) and all(leaf.value and (leaf.value.data or leaf.value.spread) for leaf in self.leaves)

    def shape_of(self, leaf: OutlineNode) -> tuple[int, ...]:
        """Gives a leaf's shape, with the cut's smaller sizes."""
        assert leaf.value
        return tuple(self.sizes.get(size, size) for size in leaf.value.shape)

    def elements_of(self, leaf: OutlineNode) -> int:
        """Counts a leaf's elements, with the cut's smaller sizes."""
        return prod(self.shape_of(leaf))


def neighbourhood(outline: Outline, calls: Iterable[str], downstream: bool) -> frozenset[str]:
    """Gives these calls with those that feed them, and with `downstream` also those that they feed."""
    found = set(calls)
    for node in outline.nodes:
        own, sources = outline.maker(node.name).name, {outline.maker(name).name for name in node.reads}
        if own in calls:
            found |= sources
        elif downstream and not sources.isdisjoint(calls):
            found.add(own)
    return frozenset(found).intersection(outline.calls)
