"""Prepares the graphs that a cell's page can draw, from the module as exported to what the HTP compiler made of it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pydantic import ValidationError

from hexrig.errors import NotFoundError
from hexrig.graph import Graph
from hexrig.judging.accuracy.metrics import Read
from hexrig.judging.fusion import parse_schematic
from hexrig.judging.fusion.search import find_sites
from hexrig.observation import Blob, CompileObservation, Lowering
from hexrig.result import Fusion, Result
from hexrig_web.drawing.error_marks import ERRORS, error_marks
from hexrig_web.drawing.htp_boxes import htp_boxes
from hexrig_web.drawing.layout import Drawing, lay_out
from hexrig_web.drawing.sketch import Box, folded
from hexrig_web.drawing.torch_boxes import Mark, torch_boxes


@dataclass(frozen=True)
class Pane:
    """One graph of a cell, as boxes, with its title and its name in addresses."""

    name: str
    title: str
    boxes: list[Box]

    def drawn(self, limit: int) -> Drawing:
        """Lays the graph out, folded to about `limit` boxes."""
        return lay_out(folded(self.boxes, limit))


@dataclass
class CellGraphs:
    """Makes a result's graphs from its artifacts, with its faults and fusions marked."""

    result: Result
    compiled: CompileObservation
    read: Read
    suspects: tuple[str, ...] = ()
    """Nodes of the exported graph that a triage blames."""
    reduced_to: tuple[str, ...] = ()
    """Those that are left in its smallest failing case."""

    @property
    def partitions(self) -> list[int]:
        """Lists the partitions that have the HTP compiler's graphs, counted from 1."""
        return [number for number, blob in enumerate(self._lowering.schematics, 1) if blob]

    @property
    def fusions_alike(self) -> list[list[Fusion]]:
        """Groups the fusions that differ only in their nodes, since a model repeats one pattern many times."""
        alike = defaultdict(list)
        for fusion in self.result.fusions:
            alike[fusion.model_copy(update={"nodes": ()})].append(fusion)
        return list(alike.values())

    def of_torch(self) -> list[Pane]:
        """Gives the exported and the lowered graph, where they are stored."""
        suspects = dict.fromkeys(self.suspects, Mark("bad", "suspect", "Triage finds that the numbers go wrong here."))
        exported = _fusion_marks(self.result.fusions, lambda fusion: fusion.nodes) | self._exported_errors | suspects
        stages = (
            ("exported", "As exported", self._exported, exported),
            (
                "lowered",
                "As lowered by ExecuTorch",
                self._lowered,
                self._fused | dict(self._faults()) | self._lowered_errors,
            ),
        )
        return [Pane(name, title, torch_boxes(graph, marks)) for name, title, graph, marks in stages if graph]

    @property
    def is_error_unplaced(self) -> bool:
        """Tells whether the result is an error that no node could be marked for."""
        return self.result.verdict in ERRORS and not (self._exported_errors or self._lowered_errors)

    @cached_property
    def _exported_errors(self) -> dict[str, Mark]:
        if self.result.verdict in ERRORS and self.reduced_to:
            return dict.fromkeys(self.reduced_to, Mark("bad", "suspect", "Triage's smallest failing case holds this."))
        return error_marks(self.result, self._exported)

    @cached_property
    def _lowered_errors(self) -> dict[str, Mark]:
        return error_marks(self.result, self._lowered)

    def of_htp(self, partition: int) -> list[Pane]:
        """Gives a partition's graphs before and after the HTP compiler, where they are stored."""
        blob = self._lowering.schematics[partition - 1] if partition in self.partitions else None
        if blob is None:
            return []
        schematic = parse_schematic(self.read(blob).decode(errors="replace"))
        stages = (("before", schematic.before), ("after", schematic.after))
        return [
            Pane(name, f"{name.capitalize()} the HTP compiler", htp_boxes(schematic, nodes, self._fused))
            for name, nodes in stages
            if nodes
        ]

    def named(self, name: str, partition: int) -> Pane:
        """Gives the graph `exported`, `lowered`, `before` or `after`, or raises NotFoundError."""
        for pane in self.of_htp(partition) if name in ("before", "after") else self.of_torch():
            if pane.name == name:
                return pane
        raise NotFoundError(f"the result {self.result.id} has no graph {name!r}")

    @property
    def _lowering(self) -> Lowering:
        return self.compiled.lowering or Lowering()

    @cached_property
    def _exported(self) -> Graph | None:
        return self._graph(self.compiled.exported_graph)

    @cached_property
    def _lowered(self) -> Graph | None:
        return self._graph(self._lowering.graph)

    def _graph(self, blob: Blob | None) -> Graph | None:
        try:
            return Graph.model_validate_json(self.read(blob)) if blob else None
        except ValidationError:
            return None

    @cached_property
    def _fused(self) -> dict[str, Mark]:
        """Gives the fusions' marks by the lowered graph's names, which the HTP compiler's graphs use too."""
        if not (self._exported and self._lowered and self.result.fusions):
            return {}
        twins = {
            tuple(node.name for node in site.nodes): tuple(node.name for node in site.lowered.nodes)
            for _, site in find_sites(self._exported, self._lowered)
            if site.lowered
        }
        return _fusion_marks(self.result.fusions, lambda fusion: twins.get(fusion.nodes, ()))

    def _faults(self) -> Iterator[tuple[str, Mark]]:
        """Yields a mark for each node that has a diagnostic or is on the CPU. A later mark replaces an earlier one."""
        for found in self.result.diagnostics:
            if found.node:
                yield found.node, Mark("bad", found.kind.replace("_", " "), found.message)
        for node in self.result.delegation.cpu_nodes if self.result.delegation else ():
            yield node.node, Mark("cpu", "CPU", f"On the CPU: {node.reason}")


def _fusion_marks(fusions: tuple[Fusion, ...], nodes_of: Callable[[Fusion], tuple[str, ...]]) -> dict[str, Mark]:
    """Marks the nodes of each fusion that was made, or was expected and not made.

    Where sites overlap, a missing fusion shows before a made one.
    """
    marks: dict[str, Mark] = {}
    for group, fusion in sorted(enumerate(fusions), key=lambda each: (not each[1].fused, len(each[1].nodes))):
        if fusion.fused or (fusion.fused is False and fusion.expected):
            kind, badge = ("fused", "fused") if fusion.fused else ("unfused", "not fused")
            marks |= dict.fromkeys(nodes_of(fusion), Mark(kind, badge, f"{fusion.pattern}: {fusion.evidence}", group))
    return marks
