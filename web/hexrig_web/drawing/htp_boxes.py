"""Turns the HTP compiler's graphs into boxes to draw."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter

from hexrig.judging.fusion import HtpNode, Schematic
from hexrig_web.drawing.sketch import Box
from hexrig_web.drawing.torch_boxes import Mark, tensor_type

_CONSTANTS = ("$Const", "$Shape")
_ENDS = ("Input", "Output", "*InputSlice", "*OutputSlice")


def htp_boxes(schematic: Schematic, nodes: Mapping[int, HtpNode], marks: Mapping[str, Mark]) -> list[Box]:
    """Makes boxes for a graph's nodes, but for those that only prepare constants.

    The compiler cuts a large op into tiles, which share one box.
    """
    tiles: dict[Hashable, list[HtpNode]] = defaultdict(list)
    depths: dict[int, int] = {}
    for node in _computing(nodes):
        depths[node.id] = 1 + max((depths.get(source, 0) for source in node.inputs), default=0)
        tiles[depths[node.id], node.origin, node.op].append(node)
    tiles = dict(sorted(tiles.items(), key=lambda each: depths[each[1][0].id]))
    names = {node.id: f"{group[0].id:x}" for group in tiles.values() for node in group}
    return [_box(group, names, schematic.names.get(group[0].origin), marks) for group in tiles.values()]


def _computing(nodes: Mapping[int, HtpNode]) -> list[HtpNode]:
    """Lists the nodes that depend on an input, in topological order."""
    try:
        order = list(TopologicalSorter({node.id: node.inputs for node in nodes.values()}).static_order())
    except CycleError:
        order = list(nodes)
    found: dict[int, HtpNode] = {}
    for node in (nodes[node_id] for node_id in order):
        if node.op not in _CONSTANTS and (node.op in _ENDS or any(source in found for source in node.inputs)):
            found[node.id] = node
    return list(found.values())


def _box(tiles: list[HtpNode], names: Mapping[int, str], origin: str | None, marks: Mapping[str, Mark]) -> Box:
    node, mark = tiles[0], marks.get(origin or "")
    # An optimized node that only moves data borrows a neighbour's id. The evidence names the one that computes.
    if mark and node.id != node.origin and not mark.reason.endswith(f" {node.op}"):
        mark = None
    details = [
        node.op,
        origin and f"from {origin}",
        f"scale {node.scale:.4g}, zero point {node.zero_point}" if node.scale else None,
        mark and mark.reason,
    ]
    return Box(
        name=names[node.id],
        label=node.op,
        inputs=tuple(names[source] for tile in tiles for source in tile.inputs if source in names),
        note=f"{len(tiles)} tiles" if len(tiles) > 1 else tensor_type(node.dtype, node.shape),
        tooltip="\n".join(filter(None, details)),
        kind=mark.kind if mark else "value" if node.op in _ENDS else "op",
        badge=mark.badge if mark else "",
        group=mark.group if mark else None,
    )
