"""Computes PyTorch's answers for a case: from the float module, and from the graph that the backend is given.

Each reference runs all samples in order on one fresh copy, as the runner does on one loaded method.
"""

import copy
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.cases import Case, CaseError, copied
from hexrig_pipeline.messages.observations import CompileObservation, Output, Sample
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.reference.block_scales import with_rounded_block_scales
from hexrig_pipeline.reference.output_origins import Origins, Values, encoding, producer
from hexrig_pipeline.reference.widening import widened


class FloatReference:
    """Runs the float module on each sample, and stores the inputs and the outputs."""

    def __init__(self, case: Case, outbox: Outbox) -> None:
        module = copy.deepcopy(case.module)
        self.names: list[str] = []
        self.samples: list[Sample] = []
        for sample in case.samples:
            with torch.no_grad():
                leaves = pytree.tree_leaves_with_path(module(*copied(sample)))
            tensors = {f"output{pytree.keystr(at)}": leaf for at, leaf in leaves if torch.is_tensor(leaf)}
            if not tensors:
                raise CaseError("the module must return a tensor, or tuples, lists and dicts of tensors")
            self.names = list(tensors)
            self.samples.append(
                {
                    "inputs": [outbox.tensor(tensor) for tensor in sample],
                    "references": [{"float_value": outbox.tensor(tensor)} for tensor in tensors.values()],
                }
            )
        self.has_only_tensors = len(leaves) == len(tensors)


class _Recorder(Interpreter):
    def __init__(self, module: GraphModule, needed: set[Node]) -> None:
        super().__init__(module)
        self._needed = needed
        self.values: Values = {}

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n in self._needed:
            # A later in-place op may change it.
            self.values[n] = value.clone() if isinstance(value, torch.Tensor) else value
        return value


def reference_graph(graph: GraphModule, precision: str) -> GraphModule:
    """Gives the graph whose answers in PyTorch the backend is held to, from the graph that the backend is given."""
    return widened(with_rounded_block_scales(graph) if precision == "16a4w_block" else graph)


def reference_facts(
    case: Case, floats: FloatReference, graph: GraphModule, is_quantized: bool, outbox: Outbox
) -> CompileObservation:
    """Gives an observation's `outputs` and `samples`: the float references, with what the graph adds to them.

    Output positions count from the module's first output, not the program's.
    """
    if is_quantized or any(Origins(node).needed for node in _outputs(graph)):
        graph = copy.deepcopy(graph)
    nodes = _outputs(graph)
    origins = [Origins(node) for node in nodes]
    needed = {node for origin in origins for node in origin.needed} | set(nodes if is_quantized else ())

    samples = copy.deepcopy(floats.samples)
    for inputs, sample in zip(case.samples, samples, strict=True) if needed else ():
        recorder = _Recorder(graph, needed)
        with torch.no_grad():
            recorder.run(*copied(inputs), enable_io_processing=False)
        for node, origin, reference in zip(nodes, origins, sample["references"], strict=True):
            origin.describe(reference, recorder.values, outbox.tensor)
            if is_quantized:
                reference["quantized_value"] = outbox.tensor(recorder.values[node])

    outputs: list[Output] = [
        {"name": name, "op": producer(node), "position": position, "quantization": encoding(node)}
        for position, (name, node) in enumerate(zip(floats.names, nodes, strict=True))
    ]
    return {"outputs": outputs, "samples": samples}


def _outputs(graph: GraphModule) -> list[Node]:
    return [leaf for leaf in pytree.tree_leaves(graph.graph.output_node().args) if isinstance(leaf, Node)]


class TensorOutputs(torch.nn.Module):
    """Returns only a module's tensors, in a row: the runner aborts on any other output."""

    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Calls the module, and flattens its result to its tensors."""
        return tuple(leaf for leaf in pytree.tree_leaves(self.inner(*inputs)) if torch.is_tensor(leaf))
