"""One place where a pattern occurs, followed from the exported graph into the lowered one."""

from dataclasses import dataclass

from hexrig.graph import Node


@dataclass(frozen=True)
class Lowered:
    """What ExecuTorch's passes made of a site."""

    producer: Node
    between: tuple[Node, ...]
    consumer: Node | None
    """None where the passes removed it."""

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Gives its nodes in order, from the producer to the consumer."""
        return self.producer, *self.between, *([self.consumer] if self.consumer else [])


@dataclass(frozen=True)
class Site:
    """One occurrence of a pattern, with the facts that constraints ask about."""

    nodes: tuple[Node, ...]
    """In the exported graph: the producer, a batch norm if one follows it, and the consumer."""
    other_users: tuple[str, ...]
    """The nodes outside the site that read a value from before the consumer."""
    weight: Node | None
    """The producer's second operand."""
    slope: Node | None
    """The consumer's second operand."""
    lowered: Lowered | None
    """None where its lowered nodes cannot be told for certain."""

    @property
    def producer(self) -> Node:
        """Gives the layer, in the exported graph."""
        return self.nodes[0]

    @property
    def consumer(self) -> Node:
        """Gives the op that may be fused into the layer, in the exported graph."""
        return self.nodes[-1]

    @property
    def kernel(self) -> tuple[int, ...]:
        """Gives a convolution's kernel size, which is empty for a Linear."""
        return (self.weight.shape or ())[2:] if self.weight else ()
