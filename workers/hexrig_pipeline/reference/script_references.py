"""Follows a case's script with the graphs that the backend is given, and measures what rounding alone does to it.

Errors add up over a model's layers and, through its caches, from call to call. So the script is followed once more with
other rounding: at random for quantized activations, and to fp16 where the HTP computes in that. No backend can be
expected to stay much closer to the reference than that run does.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.case.module_paths import module_path
from hexrig_pipeline.messages.observations import Output, Reference, Sample
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.reference.distance import sqnr_db
from hexrig_pipeline.reference.float_methods import tokens_in
from hexrig_pipeline.reference.half_precision import Rounding
from hexrig_pipeline.reference.interpreting import fresh_copy, tensor_outputs
from hexrig_pipeline.reference.references import GraphReference
from hexrig_pipeline.scripts import Script, Tensors, follow

QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"
# Under half a step, so that an op which only moves data changes nothing.
DITHER_STEPS = 0.49


class _Dithering(Interpreter):
    def __init__(self, graph: GraphModule) -> None:
        super().__init__(graph)
        self._random = torch.Generator().manual_seed(0)

    def run_node(self, n: Node) -> Any:
        if op_name(n) != QUANTIZE or n.all_input_nodes[0].op != "call_function":
            return super().run_node(n)
        arguments, keywords = self.fetch_args_kwargs_from_env(n)
        value, scale, *rest = arguments
        noise = (2 * torch.rand(value.shape, generator=self._random) - 1) * (DITHER_STEPS * scale)
        return self.call_function(n.target, (value + noise.to(value.dtype), scale, *rest), keywords)


class ScriptReferences:
    """Adds to the float references of a script's calls what the reference graphs give."""

    def __init__(self, script: Script, floats: list[Sample], outbox: Outbox, begin_call: Callable[[], None]) -> None:
        self._script = script
        self._outbox = outbox
        self._begin_call = begin_call
        self.samples = copy.deepcopy(floats)
        """One for each call."""
        self.tokens: list[int] = []
        """The best tokens of the reference that the backend is held to."""
        self.outputs: dict[str, list[Output]] = {}

    def add(
        self, graphs: dict[str, GraphModule], names: dict[str, list[str]], precision: str, tokens: list[int]
    ) -> None:
        """Follows the script with these graphs. `tokens` are the float module's."""
        is_quantized, calls = precision != "fp16", self._script.calls
        running = {name: GraphReference(graph, is_quantized) for name, graph in graphs.items()}
        self.outputs = {name: _located(running[name].outputs(names[name]), graphs[name]) for name in graphs}

        def answer(number: int, inputs: Tensors) -> list[torch.Tensor]:
            self._begin_call()
            method, references = running[calls[number].method], self.samples[number]["references"]
            if method.is_needed:
                return method.answer(inputs, references, self._outbox)
            return [*map(self._held_to, references)]

        steps = follow(self._script, answer, None if is_quantized else tokens)
        self.tokens = [token for step in steps for token in tokens_in(step)]
        running.clear()
        if precision.startswith("fp16"):
            self._add_half_losses({name: Rounding(fresh_copy(each), torch.float16) for name, each in graphs.items()})
        elif self._script.feeds_back:
            dithering = {name: _Dithering(fresh_copy(each)) for name, each in graphs.items()}
            for reference, _, loss_db in self._losses(dithering):
                reference["rounding_sqnr_db"] = loss_db

    def _add_half_losses(self, rounding: dict[str, Rounding]) -> None:
        try:
            losses = self._losses(rounding)
        except (RuntimeError, IndexError, AssertionError):
            # Rounding can break what a graph asserts of its values. Without a figure, the usual limit holds.
            return
        for reference, method, loss_db in losses:
            reference["half_loss"] = {"sqnr_db": loss_db, "overflow": rounding[method].overflow}

    def _losses(self, interpreters: dict[str, Any]) -> list[tuple[Reference, str, float]]:
        """Gives each reference of floats, with its method and that output's worst figure over the method's calls."""
        calls = self._script.calls

        def answer(number: int, inputs: Tensors) -> list[torch.Tensor]:
            self._begin_call()
            return tensor_outputs(interpreters[calls[number].method], inputs)

        worst: dict[tuple[str, int], float] = {}
        measured = []
        for sample, step in zip(self.samples, follow(self._script, answer, self.tokens), strict=True):
            for at, (reference, output) in enumerate(zip(sample["references"], step.outputs, strict=True)):
                if output.is_floating_point():
                    place, loss_db = (step.call.method, at), sqnr_db(self._held_to(reference), output)
                    worst[place] = min(loss_db, worst.get(place, loss_db))
                    measured.append((reference, place))
        return [(reference, place[0], worst[place]) for reference, place in measured]

    def _held_to(self, reference: Reference) -> torch.Tensor:
        return self._outbox.read_tensor(reference.get("quantized_value") or reference["float_value"])


def _located(outputs: list[Output], graph: GraphModule) -> list[Output]:
    """Adds to each output the module that computes it, and how early in the graph that is."""
    places = {node: at for at, node in enumerate(graph.graph.nodes)}
    ends = [leaf for leaf in torch.utils._pytree.tree_leaves(graph.graph.output_node().args) if isinstance(leaf, Node)]
    for output, node in zip(outputs, ends, strict=True):
        origin = node
        while "quantize_" in op_name(origin):
            origin = origin.all_input_nodes[0]
        output["module"], output["depth"] = module_path(origin), places[origin]
    return outputs
