"""Quantizes the methods of a scripted case together: one script calibrates them, and they agree on their caches."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.module_paths import RuleError
from hexrig_pipeline.case.scripted_cases import ScriptedCase
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.qnn.quantize import Prepared
from hexrig_pipeline.qnn.quantized_caches import Port, ports_of_quantized_caches
from hexrig_pipeline.scripts import Script, Tensors, follow


def quantize_methods(
    case: ScriptedCase,
    exported: dict[str, ExportedProgram],
    recipe: Recipe,
    soc: str,
    adapt: Callable[[Any], Any],
    note: Callable[[str], None],
    begin_part: Callable[[], None],
) -> dict[str, GraphModule]:
    """Calibrates and converts each method. `begin_part` is called before each part that may take long."""
    prepared = {}
    for name, program in exported.items():
        begin_part()
        prepared[name] = Prepared(program, recipe, soc, adapt, note)
    for each in prepared.values():
        each.watch_buffers()
    graphs = {name: each.graph for name, each in prepared.items()}
    _calibrate(graphs, case.calibration, begin_part)
    calibrated = list(dict.fromkeys(call.method for call in case.calibration.calls))
    for name in (name for name in graphs if name not in calibrated):
        twin = next((each for each in calibrated if _outline(graphs[each]) == _outline(graphs[name])), None)
        if twin is None:
            raise RuleError(f"calibration() never calls {name}, and no method that it calls has the same graph")
        for own, other in zip(_observed(graphs[name]), _observed(graphs[twin]), strict=True):
            graphs[name].add_submodule(str(own.target), _observer(other))
        note(f"No call calibrates {name}, so hexrig gave it the ranges of {twin}, which has the same graph.")
    _tie([[_observer_at(graphs, port) for port in ports] for ports in ports_of_quantized_caches(case.script)])
    converted = {}
    for name, each in prepared.items():
        begin_part()
        converted[name] = each.converted()
    return converted


def _calibrate(graphs: dict[str, GraphModule], script: Script, begin_part: Callable[[], None]) -> None:
    def answer(number: int, inputs: Tensors) -> list[torch.Tensor]:
        begin_part()
        with torch.no_grad():
            return list(pytree.tree_leaves(graphs[script.calls[number].method](*inputs)))

    for _ in follow(script, answer):
        pass


def _outline(graph: GraphModule) -> list[tuple[str, object]]:
    """Lists a graph's ops and weights, with whom each reads, but without its sizes."""
    places = {node: at for at, node in enumerate(graph.graph.nodes)}
    return [
        ("" if node.op == "placeholder" else str(node.target), [places[source] for source in node.all_input_nodes])
        for node in places
    ]


def _observed(graph: GraphModule) -> Iterator[Node]:
    return filter(_is_observer, graph.graph.nodes)


def _is_observer(node: Node) -> bool:
    return node.op == "call_module" and str(node.target).startswith("activation_post_process")


def _observer(node: Node) -> Any:
    assert node.graph.owning_module
    return node.graph.owning_module.get_submodule(str(node.target))


def _observer_at(graphs: dict[str, GraphModule], port: Port) -> Any:
    graph = graphs[port.method].graph
    if port.is_input:
        nodes = list(graph.find_nodes(op="placeholder")[port.position].users)
    else:
        nodes = [pytree.tree_leaves(graph.output_node().args)[port.position]]
    observer = next(map(_observer, filter(_is_observer, nodes)), None)
    if not hasattr(observer, "min_val"):
        raise RuleError(f"{port} belongs to a quantized cache, but the quantizer gives it no range of its own")
    return observer


def _tie(groups: list[list[Any]]) -> None:
    """Gives the observers of each group one range. An observer may be in several groups."""
    while uneven := [group for group in groups if len({(float(o.min_val), float(o.max_val)) for o in group}) > 1]:
        for group in uneven:
            low, high = min(float(each.min_val) for each in group), max(float(each.max_val) for each in group)
            if not low <= high:
                raise RuleError("calibration put numbers that are not finite into a quantized cache")
            for observer in group:
                observer.min_val, observer.max_val = torch.tensor(low), torch.tensor(high)
