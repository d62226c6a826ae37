"""Finds the masks of a model: huge constants that stand for minus infinity, and stretch every range that they reach."""

from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from hexrig_pipeline.case.cases import Sample
from hexrig_pipeline.reference.interpreting import tensor_outputs

# The smallest that models use: BERT's first code has -10000.
MIN_MASK = 1e4


class _Watcher(Interpreter):
    def __init__(self, graph: GraphModule) -> None:
        super().__init__(graph)
        self.origins: dict[Node, Node] = {}

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if isinstance(value, torch.Tensor) and value.is_floating_point() and (value <= -MIN_MASK).any():
            earlier = [self.origins[each] for each in n.all_input_nodes if each in self.origins]
            numbers = [each for each in (*n.args, *n.kwargs.values()) if isinstance(each, int | float)]
            if earlier:
                # A held tensor has no line of source, so its first reader stands for it.
                self.origins[n] = n if earlier[0].op == "get_attr" else earlier[0]
            elif n.op == "get_attr" or any(abs(each) >= MIN_MASK for each in numbers):
                self.origins[n] = n
        return value


def masks_in(graph: GraphModule, sample: Sample) -> dict[Node, set[str]]:
    """Gives each op that puts a mask into this sample's run, with the names of the nodes whose values hold it."""
    watcher = _Watcher(graph)
    tensor_outputs(watcher, sample)
    found: dict[Node, set[str]] = {}
    for node, origin in watcher.origins.items():
        if origin.op == "call_function":
            found.setdefault(origin, set()).add(node.name)
    return found
