"""Computes PyTorch's answers for a case from the graph that the backend is given, to go with the float module's.

Each reference runs all samples in order on one fresh copy, as the runner does on one loaded method.
"""

import copy
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.cases import Case, copied
from hexrig_pipeline.messages.observations import CompileObservation, Output, Sample
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.reference.block_scales import with_rounded_block_scales
from hexrig_pipeline.reference.clipping import find_clipping
from hexrig_pipeline.reference.distance import EXACT_DB, sqnr_db
from hexrig_pipeline.reference.float_module import FloatReference
from hexrig_pipeline.reference.half_precision import half_losses
from hexrig_pipeline.reference.output_origins import Origins, Values, encoding, producer
from hexrig_pipeline.reference.widening import narrow_dtype, widened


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
    case: Case, floats: FloatReference, graph: GraphModule, is_quantized: bool, precision: str, outbox: Outbox
) -> CompileObservation:
    """Gives an observation's `outputs` and `samples`: the float references, with what the graph adds to them.

    Output positions count from the module's first output, not the program's.
    """
    needs_run = is_quantized or any(Origins(node).needed for node in _outputs(graph))
    running = copy.deepcopy(graph) if needs_run else graph
    nodes = _outputs(running)
    origins = [Origins(node) for node in nodes]
    needed = {node for origin in origins for node in origin.needed} | set(nodes if is_quantized else ())

    samples = copy.deepcopy(floats.samples)
    worst_db, worst_at = EXACT_DB, (0, 0)
    for number, (inputs, sample) in enumerate(zip(case.samples, samples, strict=True) if needed else ()):
        recorder = _Recorder(running, needed)
        with torch.no_grad():
            recorder.run(*copied(inputs), enable_io_processing=False)
        for position, (node, origin, reference) in enumerate(zip(nodes, origins, sample["references"], strict=True)):
            origin.describe(reference, recorder.values, outbox.tensor)
            if is_quantized:
                reference["quantized_value"] = outbox.tensor(value := recorder.values[node])
                if value.is_floating_point():
                    loss_db = sqnr_db(outbox.read_tensor(reference["float_value"]), value)
                    worst_db, worst_at = min((worst_db, worst_at), (loss_db, (number, position)))
    if precision.startswith("fp16"):
        _add_half_losses(case, graph, is_quantized, samples, outbox)

    outputs: list[Output] = [
        {"name": name, "op": producer(node), "position": position, "quantization": encoding(node)}
        for position, (name, node) in enumerate(zip(floats.names, nodes, strict=True))
    ]
    facts: CompileObservation = {"outputs": outputs, "samples": samples}
    if clipping := find_clipping(case, graph, *worst_at, worst_db):
        facts["clipping"] = clipping
    return facts


def _add_half_losses(case: Case, graph: GraphModule, is_quantized: bool, samples: list[Sample], outbox: Outbox) -> None:
    own_dtype = narrow_dtype(graph)
    for sample, answers in zip(samples, half_losses(graph, case.samples, own_dtype or torch.float16), strict=False):
        for reference, (exact, loss) in zip(sample["references"], answers, strict=True):
            if loss:
                reference["half_loss"] = loss
            if loss and loss["overflow"] and own_dtype and not is_quantized:
                # The half model overflows in PyTorch itself, so its own answer is no reference.
                dtype = getattr(torch, reference["float_value"]["dtype"])
                reference["float_value"] = outbox.tensor(exact.to(dtype))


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
