"""The HTP compiler's own graphs, which it writes to the working folder in a profiled compile."""

from pathlib import Path

from hexrig_pipeline.messages.graphs import Graph, GraphNode
from hexrig_pipeline.messages.requests import FusionRules

SCHEMATIC_PATTERN = "*_schematic.bin"


def take_schematic() -> bytes | None:
    """The last compile's schematic. Each partition writes the same file, so take it before the next."""
    schematic = None
    for path in Path().glob(SCHEMATIC_PATTERN):
        schematic = path.read_bytes()
        path.unlink()
    return schematic


def has_fusion_candidate(graph: Graph, rules: FusionRules) -> bool:
    """Whether the lowered graph has a pair of delegated nodes whose fate a schematic would tell."""
    nodes = {node["name"]: node for node in graph["nodes"] if "partition" in node}

    def sources(node: GraphNode) -> set[str]:
        direct = [nodes[name] for name in node["inputs"] if name in nodes]
        beyond = [sources(source) for source in direct if source["op"] in rules["pass_through"]]
        return {source["op"] for source in direct}.union(*beyond)

    return any(
        node["op"] in consumers and not sources(node).isdisjoint(producers)
        for producers, consumers in rules["pairs"]
        for node in nodes.values()
    )
