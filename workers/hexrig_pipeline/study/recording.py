"""Runs a graph in PyTorch on the sample that a study is about, and keeps the value of each node."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from hexrig_pipeline.case.cases import Sample, copied

Values = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Studied:
    """A sample with its number, and the samples that must run before it to bring a model into its state."""

    number: int
    sample: Sample
    earlier: tuple[Sample, ...]

    @classmethod
    def of(cls, graph: GraphModule, samples: Sequence[Sample], number: int) -> "Studied":
        """Picks a sample. The earlier ones matter only if the graph updates a tensor that it holds."""
        return cls(number, samples[number], tuple(samples[:number]) if number and _has_state(graph, samples[0]) else ())


class Recorder(Interpreter):
    """Runs a copy of a graph, whose buffers a run may update, and keeps each tensor by its node's name."""

    def __init__(self, graph: GraphModule) -> None:
        super().__init__(copy.deepcopy(graph), graph=graph.graph)
        self.values: Values = {}

    def run_node(self, n: Node) -> Any:
        """Runs one node, and keeps a copy of its value if that is a tensor."""
        value = self.replaced(n, super().run_node(n))
        if isinstance(value, torch.Tensor):
            self.values[n.name] = value.detach().clone()
        return value

    def replaced(self, node: Node, value: Any) -> Any:
        """Gives the value with which the run goes on. A subclass overrides it to put in another."""
        return value

    def record(self, studied: Studied) -> Values:
        """Runs the graph on the sample, and gives the values by their nodes' names."""
        with torch.no_grad():
            for sample in studied.earlier:
                Interpreter(self.module, graph=self.graph).run(*copied(sample), enable_io_processing=False)
            self.run(*copied(studied.sample), enable_io_processing=False)
        return self.values


def values_of(graph: GraphModule, studied: Studied) -> Values:
    """Runs a copy of the graph on a sample, and gives each node's tensor by its name."""
    return Recorder(graph).record(studied)


def _has_state(graph: GraphModule, sample: Sample) -> bool:
    recorder = Recorder(graph)
    held = [recorder.fetch_attr(str(node.target)) for node in graph.graph.nodes if node.op == "get_attr"]
    versions = [(each, each._version) for each in held if isinstance(each, torch.Tensor)]
    recorder.record(Studied(0, sample, ()))
    return any(each._version != version for each, version in versions)
