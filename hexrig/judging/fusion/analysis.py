"""Judges each occurrence of a pattern: was it fused, and should it have been?"""

from collections.abc import Callable, Sequence
from functools import cache

from hexrig.graph import Graph
from hexrig.judging.fusion.constraints import Target
from hexrig.judging.fusion.fate import Fate, fate
from hexrig.judging.fusion.patterns import BATCH_NORM, Pattern
from hexrig.judging.fusion.schematic import Schematic, parse_schematic
from hexrig.judging.fusion.search import find_sites
from hexrig.judging.fusion.site import Site
from hexrig.result import Fusion


def fusions(
    exported: Graph, lowered: Graph, schematics: Sequence[str | None], htp_arch: int, precision: str
) -> list[Fusion]:
    """Judges each occurrence of a pattern, in the order of the exported graph."""

    @cache
    def parsed() -> list[Schematic]:
        return [found for text in schematics if text and (found := parse_schematic(text)).is_complete]

    target = Target(htp_arch, precision)
    results = []
    for pattern, site in find_sites(exported, lowered):
        violation = next(filter(None, (holds(site, target) for holds in pattern.constraints)), None)
        fused, evidence = _outcome(pattern, site, parsed)
        results.append(
            Fusion(
                pattern=pattern.name,
                fused=fused,
                expected=violation is None,
                constraint=violation,
                nodes=tuple(node.name for node in site.nodes),
                evidence=evidence,
            )
        )
    return results


def _outcome(pattern: Pattern, site: Site, schematics: Callable[[], list[Schematic]]) -> Fate:
    if site.lowered is None:
        return Fate(None, "not found in the lowered graph")
    producer, consumer = site.lowered.producer, site.lowered.consumer
    if producer.partition is None:
        return Fate(False, f"{producer.name} is on the CPU")
    if consumer is None:
        if pattern.consumer is BATCH_NORM:
            return Fate(True, "folded into the weights by ExecuTorch")
        return Fate(None, "not found in the lowered graph")
    if consumer.partition is None:
        return Fate(False, f"{consumer.name} is on the CPU")
    if consumer.partition != producer.partition:
        return Fate(False, "in another partition")
    # A node's name is unique in the whole program, so the schematics' order does not matter.
    for schematic in schematics():
        if producer.name in schematic.ids_by_name and consumer.name in schematic.ids_by_name:
            return fate(schematic, producer.name, consumer.name)
    return Fate(None, "no readable schematic holds it")
