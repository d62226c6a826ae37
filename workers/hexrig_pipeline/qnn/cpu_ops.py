"""Finds the nodes that a recipe's `cpu_ops` keeps on the CPU. An entry is `OP`, or `MODULES/OP`."""

import difflib

import torch
from torch.fx import Graph

from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.case.module_paths import RuleError, calls_of, closeness, no_match
from hexrig_pipeline.qnn import backend


def check_cpu_ops(exported: Graph, entries: list[str]) -> None:
    """Raises RuleError for an entry whose op is none of torch's, or whose modules are none of the model's."""
    for modules, _, name in (entry.rpartition("/") for entry in entries):
        namespace, op, *overload = name.split(".")
        known: list[str] = getattr(getattr(getattr(torch.ops, namespace), op, None), "overloads", list)()
        if not known or not set(overload) <= set(known):
            nearest = difflib.get_close_matches(name, backend.ops_with_builders(), cutoff=0)
            raise RuleError(f"cpu_ops: torch has no op {name}; nearest: {', '.join(nearest)}")
        if modules and not any(closeness(modules, node) for node in calls_of(exported)):
            raise RuleError(f"cpu_ops: {no_match(modules, calls_of(exported))}")


class CpuOps:
    """Picks those nodes out of each graph that a lowering partitions, and remembers the entries that picked none."""

    def __init__(self) -> None:
        self._is_used: dict[str, bool] = {}
        self._ops: set[str] = set()

    def nodes_of(self, lowered: Graph, entries: list[str]) -> set[str]:
        """Gives the names of the graph's nodes that the entries mean."""
        calls, names = calls_of(lowered), set()
        self._ops.update(map(op_name, calls))
        for entry in entries:
            picked = {node.name for node in calls if closeness(entry if "/" in entry else f"**/{entry}", node)}
            self._is_used[entry] = bool(picked) or self._is_used.get(entry, False)
            names |= picked
        return names

    def warnings(self) -> list[str]:
        """Words a warning for each entry that picked no node, since lowering renames some ops."""
        return [
            f"cpu_ops names {entry}, which the lowered graph lacks; its nearest ops: "
            f"{', '.join(difflib.get_close_matches(entry.rpartition('/')[2], sorted(self._ops), cutoff=0))}."
            for entry, is_used in self._is_used.items()
            if not is_used
        ]
