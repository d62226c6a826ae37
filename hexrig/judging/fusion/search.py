"""Finds the patterns in an exported graph, and their nodes in the lowered graph.

Patterns are found before lowering, which renames LeakyReLU and removes batch norm. Lowering keeps no
names, but it keeps the order of nodes and the size of their outputs, which tie the two graphs.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from math import prod

from hexrig.graph import Graph, Node
from hexrig.judging.fusion.patterns import BATCH_NORM, PASS_THROUGH_OPS, PATTERNS, Op, Pattern
from hexrig.judging.fusion.site import Lowered, Site

_LOWERED_LINKS = PASS_THROUGH_OPS | BATCH_NORM.lowered
_PRODUCERS = {pattern.producer.name: pattern.producer for pattern in PATTERNS}.values()
_CONSUMERS = {p.consumer.name: p.consumer for p in PATTERNS if p.consumer is not BATCH_NORM}.values()
# Producers that can lower to the same op must be counted together.
_KIN = {tuple(other.name for other in _PRODUCERS if other.lowered & op.lowered) for op in _PRODUCERS}


def find_sites(exported: Graph, lowered: Graph) -> Iterator[tuple[Pattern, Site]]:
    """Yields each occurrence of a pattern in the exported graph, with its lowered nodes where they are certain."""
    twins: dict[str, Node] = {}
    for names in _KIN:
        twins |= _lowered_producers(exported, lowered, [op for op in _PRODUCERS if op.name in names])
    for producer in exported.nodes:
        patterns = [pattern for pattern in PATTERNS if pattern.producer.matches(producer)]
        if not patterns:
            continue
        found = [
            (pattern, chain)
            for chain in _exported_chains(exported, producer)
            if (pattern := next((p for p in patterns if p.consumer.matches(chain[-1])), None))
        ]
        twin = twins.get(producer.name)
        for pattern, chain in found:
            alike = [other for p, other in found if p.consumer.lowered == pattern.consumer.lowered]
            position = alike.index(chain)
            site = Site(
                nodes=chain,
                other_users=_other_users(exported, chain),
                weight=_second_operand(exported, producer),
                slope=_second_operand(exported, chain[-1]),
                lowered=_follow(lowered, twin, pattern.consumer, position, len(alike)) if twin else None,
            )
            yield pattern, site


def _exported_chains(graph: Graph, producer: Node) -> Iterator[tuple[Node, ...]]:
    for user in _readers(graph, producer):
        yield producer, user
        if BATCH_NORM.matches(user):
            yield from ((producer, user, last) for last in _readers(graph, user) if last.op != user.op)


def _lowered_chains(graph: Graph, producer: Node) -> Iterator[tuple[Node, ...]]:
    chains: list[tuple[Node, ...]] = [(producer,)]
    for chain in chains:
        for user in _readers(graph, chain[-1]):
            yield *chain, user
            if user.op in _LOWERED_LINKS and user not in chain:
                chains.append((*chain, user))


def _readers(graph: Graph, node: Node) -> list[Node]:
    """The users that take the node as their data, and not as a weight or a slope."""
    return [user for user in graph.users[node.name] if user.inputs[0] == node.name]


def _other_users(graph: Graph, chain: tuple[Node, ...]) -> tuple[str, ...]:
    inside = {node.name for node in chain}
    return tuple(user.name for node in chain[:-1] for user in graph.users[node.name] if user.name not in inside)


def _second_operand(graph: Graph, node: Node) -> Node | None:
    return graph.by_name.get(node.inputs[1]) if len(node.inputs) > 1 else None


def _follow(graph: Graph, producer: Node, consumer: Op, position: int, count: int) -> Lowered | None:
    chains = [chain for chain in _lowered_chains(graph, producer) if chain[-1].op in consumer.lowered]
    if not chains:
        return Lowered(producer, (), None)
    if len(chains) != count:
        return None
    return Lowered(producer, chains[position][1:-1], chains[position][-1])


def _lowered_producers(exported: Graph, lowered: Graph, kinds: list[Op]) -> dict[str, Node]:
    """The lowered node of each exported node of these kinds, where that is certain."""
    before = [node for node in exported.nodes if any(node.op in kind.exported for kind in kinds)]
    after = [node for node in lowered.nodes if any(node.op in kind.lowered for kind in kinds)]

    def exported_key(node: Node) -> Hashable:
        ends = [chain[-1] for chain in _exported_chains(exported, node)]
        return _size(node), frozenset(op.lowered for op in _CONSUMERS if any(map(op.matches, ends)))

    def lowered_key(node: Node) -> Hashable:
        ends = {chain[-1].op for chain in _lowered_chains(lowered, node)}
        return _size(node), frozenset(op.lowered for op in _CONSUMERS if op.lowered & ends)

    # Where lowering added or dropped a producer (attention brings its own), the consumers tell them apart.
    by_consumers = _pair(_grouped(before, exported_key), _grouped(after, lowered_key))
    return by_consumers | _pair(_grouped(before, _size), _grouped(after, _size))


def _size(node: Node) -> int | None:
    return None if node.shape is None else prod(node.shape)


def _grouped(nodes: Iterable[Node], key: Callable[[Node], Hashable]) -> dict[Hashable, list[Node]]:
    groups: dict[Hashable, list[Node]] = {}
    for node in nodes:
        groups.setdefault(key(node), []).append(node)
    return groups


def _pair(before: dict[Hashable, list[Node]], after: dict[Hashable, list[Node]]) -> dict[str, Node]:
    return {
        node.name: twin
        for key, group in before.items()
        if len(group) == len(after.get(key, ()))
        for node, twin in zip(group, after[key], strict=True)
    }
