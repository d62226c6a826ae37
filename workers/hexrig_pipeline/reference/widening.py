"""Makes a graph of half or bfloat16 compute in float32, so that its own rounding and overflow stay out of a reference.

A quantized half model, for one, turns its int32 bias into float16 before it scales it, which gives infinity.
"""

import copy
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

NARROW_FLOATS = (torch.float16, torch.bfloat16)


def narrow_dtype(graph: GraphModule) -> torch.dtype | None:
    """Gives half or bfloat16 if a graph has an input or a weight of that dtype, and else None."""
    sources = (_value(node) for node in graph.graph.nodes if node.op in ("placeholder", "get_attr"))
    return next((value.dtype for value in sources if is_narrow(value)), None)


def widened(graph: GraphModule) -> GraphModule:
    """Copies a graph of a half or bfloat16 model so that it takes the same inputs, and computes in float32.

    A graph with no such input or weight is given back as it is: a cast to half inside it is meant to round.
    """
    if narrow_dtype(graph) is None:
        return graph
    wide = copy.deepcopy(graph)
    for node in list(wide.graph.nodes):
        if node.op == "call_function":
            node.args, node.kwargs = pytree.tree_map_only(torch.dtype, _wide_dtype, (node.args, node.kwargs))
        elif node.op in ("placeholder", "get_attr") and is_narrow(_value(node)):
            _cast_for_readers(wide, node)
    wide.recompile()
    return wide


def is_narrow(value: Any) -> bool:
    """Tells whether a value is a tensor of half or bfloat16."""
    return isinstance(value, torch.Tensor) and value.dtype in NARROW_FLOATS


def _value(node: Node) -> Any:
    return node.meta.get("val")


def _wide_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in NARROW_FLOATS else dtype


def _cast_for_readers(graph: GraphModule, source: Node) -> None:
    with graph.graph.inserting_after(source):
        cast = graph.graph.call_function(torch.ops.aten.to.dtype, (source, torch.float32))
    source.replace_all_uses_with(cast, lambda reader: reader is not cast)
