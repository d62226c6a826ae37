"""Reads `forward_schematic.bin`, which the HTP compiler writes at profile level 3.

The file is Python source and is untrusted, so it is scanned and never executed. A section that is cut
short or not understood reads as empty: half a graph would make its missing nodes look fused away.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_ID = r"0x([0-9a-f]{1,16})"
_NODE_START = "\n\t0x"
_NODE = re.compile(r"([0-9a-f]{1,16}): \{\s*'operation': ?'([^'\n]{1,200})'")
_INPUT = re.compile(rf"\({_ID},")
_OUTPUT = re.compile(
    r"'dtype': '(\w{1,32})', 'rank': \d+,\s*"
    r"'zero_offset': (-?\d{1,20}), 'stepsize': (\d{1,40}(?:\.\d{0,40})?(?:e[-+]?\d{1,2})?),\s*"
    r"'dims': \[((?:\d{1,20},?){0,16}+)\]"
)
_NAME = re.compile(rf"^{_ID}: '([^'\n]*)'", re.MULTILINE)


class HtpNode(NamedTuple):
    """A node of the compiler's graph, with the type of its first output."""

    id: int
    op: str
    inputs: tuple[int, ...]
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    scale: float | None = None
    zero_point: int | None = None

    @property
    def origin(self) -> int:
        """Gives the id of the unoptimized node that this one replaced. It means nothing for a constant."""
        return self.id & 0xFFFF_FFFF


@dataclass(frozen=True)
class Schematic:
    """One partition, before and after the compiler optimized it. Nodes go by their ids."""

    before: Mapping[int, HtpNode]
    after: Mapping[int, HtpNode]
    names: Mapping[int, str]
    """ExecuTorch's names for the nodes of `before`."""

    @property
    def is_complete(self) -> bool:
        """Tells whether both graphs and the names could be read."""
        return bool(self.before and self.after and self.names)

    def became(self, origins: Iterable[int]) -> list[HtpNode]:
        """Gives the optimized nodes that carry the ids of these nodes of `before`."""
        return [node for origin in origins for node in self._by_origin.get(origin, ())]

    @cached_property
    def ids_by_name(self) -> dict[str, list[int]]:
        """Gives the ids in `before` for each of ExecuTorch's names."""
        ids: dict[str, list[int]] = {}
        for node_id, name in self.names.items():
            if node_id in self.before:
                ids.setdefault(name, []).append(node_id)
        return ids

    @cached_property
    def users(self) -> dict[int, list[HtpNode]]:
        """Gives the nodes that read each node of the optimized graph, by its id."""
        users: dict[int, list[HtpNode]] = {}
        for node in self.after.values():
            for source in node.inputs:
                users.setdefault(source, []).append(node)
        return users

    @cached_property
    def _by_origin(self) -> dict[int, list[HtpNode]]:
        nodes: dict[int, list[HtpNode]] = {}
        for node in self.after.values():
            nodes.setdefault(node.origin, []).append(node)
        return nodes


def parse_schematic(text: str) -> Schematic:
    """Reads both graphs and the names from a schematic's text."""
    text = text.replace("\r\n", "\n")
    names = _NAME.findall(_section(text, "qnn_name_translations"))
    return Schematic(
        before=_graph(_section(text, "graph_before_optimization")),
        after=_graph(_section(text, "graph_after_optimization")),
        names={int(node_id, 16): name for node_id, name in names},
    )


def _section(text: str, name: str) -> str:
    start = text.find(f"\n{name} = {{")
    end = text.find("\n}", start)
    return text[start:end] if 0 <= start < end else ""


def _graph(section: str) -> dict[int, HtpNode]:
    nodes = {}
    for entry in section.split(_NODE_START)[1:]:
        node = _node(entry)
        if node is None:
            return {}
        nodes[node.id] = node
    is_closed = all(source in nodes for node in nodes.values() for source in node.inputs)
    return nodes if is_closed else {}


def _node(entry: str) -> HtpNode | None:
    head = _NODE.match(entry)
    if head is None:
        return None
    node_id, op = int(head[1], 16), head[2].removeprefix("q::")
    inputs = tuple([int(source, 16) for source in _INPUT.findall(entry)])
    output = _OUTPUT.search(entry)
    if output is None:
        return HtpNode(node_id, op, inputs)
    shape = tuple([int(size) for size in output[4].split(",") if size])
    return HtpNode(node_id, op, inputs, output[1], shape, float(output[3]), int(output[2]))
