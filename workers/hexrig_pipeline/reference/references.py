"""Computes PyTorch's answers for a case from the graph that the backend is given, to go with the float module's.

Each reference runs all samples in order on one fresh copy, as the runner does on one loaded method.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.cases import Case, copied
from hexrig_pipeline.messages.observations import CompileObservation, Output, Reference, Sample
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.reference.block_scales import with_rounded_block_scales
from hexrig_pipeline.reference.clipping import find_clipping
from hexrig_pipeline.reference.distance import EXACT_DB, sqnr_db
from hexrig_pipeline.reference.float_module import FloatReference
from hexrig_pipeline.reference.half_precision import half_losses
from hexrig_pipeline.reference.interpreting import fresh_copy
from hexrig_pipeline.reference.joined_inputs import with_unclipped_joined_inputs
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


class GraphReference:
    """Runs a fresh copy of a reference graph, one call at a time, and adds what it gives to each call's references."""

    def __init__(self, graph: GraphModule, is_quantized: bool) -> None:
        self._is_quantized = is_quantized
        self.is_needed = is_quantized or any(Origins(node).needed for node in _outputs(graph))
        """Whether it has anything to add to the float module's answers."""
        self._graph = fresh_copy(graph) if self.is_needed else graph
        self._nodes = _outputs(self._graph)
        self._origins = [Origins(node) for node in self._nodes]

    def answer(self, inputs: Sequence[torch.Tensor], references: list[Reference], outbox: Outbox) -> list[torch.Tensor]:
        """Makes one call, and gives its outputs."""
        needed = {node for origin in self._origins for node in origin.needed}.union(self._nodes)
        recorder = _Recorder(self._graph, needed)
        with torch.no_grad():
            recorder.run(*copied(inputs), enable_io_processing=False)
        for node, origin, reference in zip(self._nodes, self._origins, references, strict=True):
            origin.describe(reference, recorder.values, outbox.tensor)
            if self._is_quantized:
                reference["quantized_value"] = outbox.tensor(recorder.values[node])
        return [recorder.values[node] for node in self._nodes]

    def outputs(self, names: list[str]) -> list[Output]:
        """Describes the graph's outputs, which have these names."""
        return [
            {"name": name, "op": producer(node), "position": position, "quantization": encoding(node)}
            for position, (name, node) in enumerate(zip(names, self._nodes, strict=True))
        ]


def reference_graph(graph: GraphModule, precision: str, htp_takes_inputs: bool = True) -> GraphModule:
    """Gives the graph whose answers in PyTorch the backend is held to, from the graph that the backend is given.

    `htp_takes_inputs` is whether the inputs are sure to reach the HTP as floats.
    """
    if htp_takes_inputs:
        graph = with_unclipped_joined_inputs(graph)
    return widened(with_rounded_block_scales(graph) if precision == "16a4w_block" else graph)


def reference_facts(
    case: Case, floats: FloatReference, graph: GraphModule, is_quantized: bool, precision: str, outbox: Outbox
) -> CompileObservation:
    """Gives an observation's `outputs` and `samples`: the float references, with what the graph adds to them.

    Output positions count from the module's first output, not the program's.
    """
    running = GraphReference(graph, is_quantized)
    samples = copy.deepcopy(floats.samples)
    worst_db, worst_at = EXACT_DB, (0, 0)
    for number, (inputs, sample) in enumerate(zip(case.samples, samples, strict=True) if running.is_needed else ()):
        values = running.answer(inputs, sample["references"], outbox)
        for position, (value, reference) in enumerate(zip(values, sample["references"], strict=True)):
            if is_quantized and value.is_floating_point():
                loss_db = sqnr_db(outbox.read_tensor(reference["float_value"]), value)
                worst_db, worst_at = min((worst_db, worst_at), (loss_db, (number, position)))
    if precision.startswith("fp16"):
        _add_half_losses(case, graph, is_quantized, samples, outbox)

    facts: CompileObservation = {"outputs": running.outputs(floats.names), "samples": samples}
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
