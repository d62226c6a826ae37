"""Makes a float32 copy of a graph that has half or bfloat16 tensors, which ExecuTorch cannot dump.

Its runtime writes a damaged ETDump when an op gives such a tensor, and its QNN backend copies only half of one's bytes.
The HTP computes the copy with the same arithmetic, since it has no float32.
"""

import copy
from operator import attrgetter
from typing import Any, TypeVar

import torch
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from hexrig_pipeline.reference.widening import NARROW_FLOATS, is_narrow

T = TypeVar("T")


def needs_twin(graph: GraphModule) -> bool:
    """Tells whether any node of a graph gives a half or bfloat16 tensor."""
    return any(map(is_narrow, pytree.tree_leaves([node.meta.get("val") for node in graph.graph.nodes])))


def float32_twin(graph: GraphModule) -> GraphModule:
    """Copies a graph with float32 in the place of half and bfloat16: in its weights, its casts and its inputs."""
    twin = copy.deepcopy(graph)
    for node in twin.graph.nodes:
        node.args, node.kwargs = in_float32((node.args, node.kwargs))
        if node.op == "get_attr" and is_narrow(held := attrgetter(node.target)(twin)):
            held.data = held.data.float()
    twin.recompile()
    return twin


def in_float32(values: T) -> T:
    """Widens the half and bfloat16 tensors and dtypes in a sample, or in an op's arguments."""

    def wide(value: Any) -> Any:
        if isinstance(value, torch.dtype) and value in NARROW_FLOATS:
            return torch.float32
        return value.float() if is_narrow(value) else value

    widened: T = pytree.tree_map(wide, values)
    return widened
