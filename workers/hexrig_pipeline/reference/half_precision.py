"""Measures what half precision alone costs, by running a graph in PyTorch with every tensor rounded.

Each op still computes in float32, so this is the best that a backend can do which holds its tensors in fp16.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.cases import Sample
from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.messages.observations import HalfLoss
from hexrig_pipeline.reference.distance import sqnr_db
from hexrig_pipeline.reference.interpreting import fresh_copy, tensor_outputs


class Answer(NamedTuple):
    """One output of one sample without the rounding, and what the rounding costs it. Integers have no such figure."""

    exact: torch.Tensor
    loss: HalfLoss | None


class Rounding(Interpreter):
    """Runs a graph with every tensor rounded to a dtype. `overflow` names the first node that passes its range."""

    def __init__(self, graph: GraphModule, dtype: torch.dtype) -> None:
        super().__init__(graph)
        self._dtype = dtype
        self.overflow: str | None = None

    def run_node(self, n: Node) -> Any:
        """Runs a node, and rounds what it gives."""
        value = super().run_node(n)
        is_scale = n.op == "get_attr" and all("quantize" in op_name(user) for user in n.users)
        for tensor in () if is_scale else pytree.tree_leaves(value):
            if isinstance(tensor, torch.Tensor) and tensor.is_floating_point():
                self._round(tensor, n)
        return value

    def _round(self, tensor: torch.Tensor, node: Node) -> None:
        # The HTP saturates. Rounding in place keeps views and in-place ops as they are.
        largest = min(torch.finfo(self._dtype).max, torch.finfo(tensor.dtype).max)
        finite = tensor.isfinite()
        rounded = tensor.clamp(-largest, largest).to(self._dtype).to(tensor.dtype)
        if ((rounded != tensor) & finite).any():
            if self.overflow is None and ((tensor.abs() > largest) & finite).any():
                self.overflow = node.name
            tensor.copy_(rounded.where(finite, tensor))


def half_losses(graph: GraphModule, samples: Iterable[Sample], dtype: torch.dtype) -> Iterator[list[Answer]]:
    """Yields, for each sample in turn, each output with what rounding to `dtype` costs it."""
    exact, rounding = Interpreter(fresh_copy(graph)), Rounding(fresh_copy(graph), dtype)
    for sample in samples:
        rounding.overflow = None
        wanted = tensor_outputs(exact, sample)
        try:
            rounded = tensor_outputs(rounding, sample)
        except (RuntimeError, IndexError, AssertionError):
            # Rounding can break what the graph asserts of its values. Without a figure, the usual limit holds.
            return
        yield [
            Answer(one, {"sqnr_db": sqnr_db(one, other), "overflow": rounding.overflow})
            if one.is_floating_point()
            else Answer(one, None)
            for one, other in zip(wanted, rounded, strict=True)
        ]
