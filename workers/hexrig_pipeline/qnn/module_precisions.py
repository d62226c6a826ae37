"""Gives some modules another precision than the recipe's, as its option `module_precisions` says.

ExecuTorch's `get_submodule_name_predicate` looks for the name in the keys of `nn_module_stack`, which a strict export
fills with numbers. So hexrig picks the nodes itself, and hands them to the quantizer.
"""

from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule

from hexrig_pipeline.case.module_paths import RuleError, calls_of, closeness, no_match

FLOAT = "float"


def apply_rules(quantizer: Any, rules: list[str], config_for: Callable[[str], Any]) -> None:
    """Makes the quantizer follow the rules. `config_for` gives a precision's `ModuleQConfig`."""
    transform: Callable[[GraphModule], GraphModule] = quantizer.transform_for_annotation

    # The quantizer first decomposes some ops, and the rules must reach the nodes that take their place.
    def transform_and_choose(graph: GraphModule) -> GraphModule:
        graph = transform(graph)
        chosen = precisions_by_node(graph, rules)
        quantizer.add_discard_nodes([*quantizer.discard_nodes, *(name for name in chosen if chosen[name] == FLOAT)])
        quantizer.set_block_size_map({name: at for name, at in quantizer.block_size_map.items() if name not in chosen})
        own = [
            (lambda node, precision=precision: chosen.get(node.name) == precision, config_for(precision))
            for precision in sorted(set(chosen.values()) - {FLOAT})
        ]
        quantizer.set_submodule_qconfig_list([*own, *quantizer.submodule_qconfig_list])
        return graph

    quantizer.transform_for_annotation = transform_and_choose


def precisions_by_node(graph: GraphModule, rules: list[str]) -> dict[str, str]:
    """Gives the precision of each node that a rule means, and raises RuleError for a rule that means none."""
    calls = calls_of(graph.graph)
    best: dict[str, tuple[tuple[int, ...], str]] = {}
    for rule in rules:
        selector, _, precision = rule.partition(":")
        ranks = {node.name: rank for node in calls if (rank := closeness(selector, node))}
        if not ranks:
            raise RuleError(f"module_precisions: {no_match(selector, calls)}")
        best |= {name: (rank, precision) for name, rank in ranks.items() if name not in best or rank > best[name][0]}
    return {name: precision for name, (_, precision) in best.items()}
