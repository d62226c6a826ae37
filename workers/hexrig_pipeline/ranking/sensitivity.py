"""Measures what quantizing each part of a model costs, by running its quantized graph with only that part rounded."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from hexrig_pipeline.case.cases import Sample
from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.case.module_paths import closeness, module_path
from hexrig_pipeline.qnn.bit_widths import weight_of
from hexrig_pipeline.qnn.quantized_models import is_quantizing
from hexrig_pipeline.ranking.losses import Loss, Tensors
from hexrig_pipeline.reference.distance import sqnr_db
from hexrig_pipeline.reference.interpreting import tensor_outputs

# Each takes a run of the model, and a rule of its own in a recipe.
MAX_UNITS = 40


def op_selector(node: Node) -> str:
    """Gives the selector for a node's op in its module."""
    op = ".".join(op_name(node).split(".")[:2])
    return f"{module_path(node)}/{op if '.' in op else '*'}"


def _module_selector(node: Node) -> str:
    return f"{module_path(node)}/*"


def _layers_selector(node: Node) -> str:
    return re.sub(r"(?<![^.])\d+(?![^./])", "*", _module_selector(node))


@dataclass(frozen=True)
class _Rounding:
    """A quantize node with its dequantize nodes, and the op whose precision decides it."""

    nodes: tuple[Node, ...]
    source: Node
    owner: Node
    tensors: Tensors
    readers: tuple[Node, ...]


class _Only(Interpreter):
    def __init__(self, graph: GraphModule, skipped: Collection[Node]) -> None:
        super().__init__(graph)
        self._skipped = skipped

    def run_node(self, n: Node) -> Any:
        return self.env[n.all_input_nodes[0]] if n in self._skipped else super().run_node(n)


class Sensitivities:
    """A quantized graph whose weights are still floats, so that any of its roundings can be left out."""

    def __init__(self, graph: GraphModule, sample: Sample) -> None:
        self._graph = graph
        self._sample = sample
        self._roundings = list(_roundings(graph))
        self._state = [(each, copy.deepcopy(each)) for each in graph.buffers()]
        self._exact = self._outputs(())

    def by_unit(self, within: str | None) -> list[Loss]:
        """Measures the finest units of which there are few enough: ops, modules, or the like modules of all layers."""
        chosen = [each for each in self._roundings if within is None or closeness(within, each.owner)]
        unit_of: Callable[[Node], str]
        for unit_of in (op_selector, _module_selector, _layers_selector):
            if len({unit_of(each.owner) for each in chosen}) <= MAX_UNITS:
                break
        groups: dict[tuple[str, Tensors], list[_Rounding]] = defaultdict(list)
        for each in chosen:
            groups[unit_of(each.owner), each.tensors].append(each)
        return [
            {
                "unit": unit,
                "tensors": tensors,
                "noise": self._noise(group),
                "readers": sorted({unit_of(reader) for each in group for reader in each.readers}),
                "ops": len({each.owner for each in group}),
            }
            for (unit, tensors), group in groups.items()
        ]

    def of_values(self, names: Collection[str]) -> float:
        """Gives the share of noise in the outputs if only the values of these nodes are quantized."""
        return self._noise([each for each in self._roundings if each.source.name in names])

    def _noise(self, rounded: Collection[_Rounding]) -> float:
        worst_db = min(map(sqnr_db, self._exact, self._outputs(rounded)), default=0.0)
        return float(10 ** (-worst_db / 10))

    def _outputs(self, rounded: Collection[_Rounding]) -> list[torch.Tensor]:
        skipped = {node for each in set(self._roundings).difference(rounded) for node in each.nodes}
        outputs = tensor_outputs(_Only(self._graph, skipped), self._sample)
        outputs = [each.clone() for each in outputs if each.is_floating_point()]
        for buffer, first in self._state:
            buffer.detach().copy_(first)
        return outputs


def _roundings(graph: GraphModule) -> Iterator[_Rounding]:
    for node in graph.graph.nodes:
        if not is_quantizing(node) or "dequantize" in op_name(node) or not all(map(is_quantizing, node.users)):
            continue
        source = direct = node.all_input_nodes[0]
        while is_quantizing(source):
            source = source.all_input_nodes[0]
        readers = tuple(dict.fromkeys(_readers(node)))
        # A tensor that is quantized a second time is narrowed or widened for its reader.
        owner = source if source is direct and source.op == "call_function" else next(iter(readers), None)
        if owner is None:
            continue
        tensors: Tensors = "activations"
        if source.op == "get_attr":
            tensors = "weights" if weight_of(owner) in node.users else "constants"
        yield _Rounding((node, *node.users), source, owner, tensors, readers if tensors == "activations" else ())


def _readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        if is_quantizing(user):
            yield from _readers(user)
        elif user.op == "call_function":
            yield user
