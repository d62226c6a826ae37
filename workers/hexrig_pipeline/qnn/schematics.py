"""Collects schematics: the HTP compiler's own graphs, which a profiled compile writes to the working folder."""

from pathlib import Path

from hexrig_pipeline.messages.graphs import Graph, GraphNode
from hexrig_pipeline.messages.requests import FusionRules
from hexrig_pipeline.process.trouble import trouble

SCHEMATIC_PATTERN = "*_schematic.bin"


def take_schematic() -> bytes | None:
    """Reads and removes the last compile's schematic. Each partition writes the same file, so call it after each."""
    # On a full disk QNN writes half of it, without an error.
    trouble.try_disk()
    schematic = None
    for path in Path().glob(SCHEMATIC_PATTERN):
        schematic = path.read_bytes()
        path.unlink()
    return schematic


def has_fusion_candidate(graph: Graph, rules: FusionRules) -> bool:
    """Tells whether the lowered graph has a pair of delegated nodes that the HTP might fuse."""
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
