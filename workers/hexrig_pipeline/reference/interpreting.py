"""Runs a graph node by node in PyTorch, for the measurements that change or watch its values."""

import copy

import torch
from torch.fx import GraphModule, Interpreter
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.cases import Sample, copied


def fresh_copy(graph: GraphModule) -> GraphModule:
    """Copies a graph with its state, but shares the tensors that it never reads.

    A quantized graph keeps its float weights, which are four times the size of those that it uses.
    """
    read = tuple(f"{node.target}." for node in graph.graph.nodes if node.op in ("get_attr", "call_module"))
    used = {id(tensor) for name, tensor in _tensors(graph) if f"{name}.".startswith(read)}
    return copy.deepcopy(graph, {id(tensor): tensor for _, tensor in _tensors(graph) if id(tensor) not in used})


def sharing_weights(graph: GraphModule) -> GraphModule:
    """Copies a graph to rewrite its nodes. The copy has the same tensors, so only a `fresh_copy` of it may be run."""
    return copy.deepcopy(graph, {id(tensor): tensor for _, tensor in _tensors(graph)})


def _tensors(graph: GraphModule) -> list[tuple[str, torch.Tensor]]:
    return [*graph.named_parameters(remove_duplicate=False), *graph.named_buffers(remove_duplicate=False)]


def tensor_outputs(interpreter: Interpreter, sample: Sample) -> list[torch.Tensor]:
    """Runs an interpreter on a copy of a sample, and gives those of its outputs that are tensors."""
    with torch.no_grad():
        outputs = interpreter.run(*copied(sample), enable_io_processing=False)
    return [leaf for leaf in pytree.tree_leaves(outputs) if isinstance(leaf, torch.Tensor)]
