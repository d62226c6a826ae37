"""Makes a reference treat a model's input as the HTP does where a `cat` reads it: not clipped to its own range.

The HTP quantizes such an input straight to the range of the `cat`, also through ops that only move data. PyTorch's
graph clips it first, which is the quantizer's loss and no standard for the backend. Other readers get it clipped.
"""

import torch
from torch.fx import GraphModule, Node

from hexrig_pipeline.reference.interpreting import sharing_weights
from hexrig_pipeline.reference.output_origins import REQUANTIZES, short_name

MOVING_OPS = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "t", "transpose", "permute"}
# The lowest and highest integer, and their type. Float32 holds every integer between them.
NO_CLIPPING = (-(2**24), 2**24, torch.int32)


def with_unclipped_joined_inputs(quantized: GraphModule) -> GraphModule:
    """Copies a graph so that each `cat` gets the model's inputs unclipped. One with no such `cat` is given back."""
    if not any(_way_from_input(part) for cat in _cats(quantized) for part in cat.all_input_nodes):
        return quantized
    reference = sharing_weights(quantized)
    graph = reference.graph
    for cat in _cats(reference):
        for way in filter(None, [_way_from_input(part) for part in cat.all_input_nodes]):
            copies = {way[0]: way[0]}
            for node in way[1:]:
                with graph.inserting_before(cat):
                    copies[node] = graph.node_copy(node, copies.__getitem__)
                # Its other notes would pass it off as the node that it copies.
                copies[node].meta = {"val": node.meta.get("val")}
                if short_name(node) in REQUANTIZES:
                    copies[node].args = (*copies[node].args[:3], *NO_CLIPPING)
            cat.replace_input_with(way[-1], copies[way[-1]])
    reference.recompile()
    return reference


def _cats(graph: GraphModule) -> list[Node]:
    return [node for node in graph.graph.nodes if short_name(node) == "cat"]


def _way_from_input(end: Node) -> list[Node]:
    """Gives the nodes from an input of the model to `end`, if they quantize it and otherwise only move it."""
    way = [end]
    while way[0].op == "call_function" and len(way[0].all_input_nodes) == 1:
        if short_name(way[0]) not in REQUANTIZES | MOVING_OPS:
            return []
        way.insert(0, way[0].all_input_nodes[0])
    is_quantized_here = way[0].op == "placeholder" and len(way) > 1 and short_name(way[1]) == "quantize_per_tensor"
    return way if is_quantized_here else []
