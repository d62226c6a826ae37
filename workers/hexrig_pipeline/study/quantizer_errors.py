"""Measures in PyTorch what quantizing does to each node, and what each node's loss costs the model's outputs.

A node's *loss* is the error that quantizing adds there, apart from what the node inherits. Its *cost* is how far the
float model's outputs move when that one loss is added to it. A large loss may cost nothing, and a small one a lot.
"""

import time
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node

from hexrig_pipeline.case.cases import Sample
from hexrig_pipeline.messages.studies import Clipping, Distance, NodeError
from hexrig_pipeline.messages.tensors import Quantization
from hexrig_pipeline.reference.interpreting import tensor_outputs
from hexrig_pipeline.study.counterparts import Counterparts
from hexrig_pipeline.study.distances import FP16_MAX, as_stored, distance, noise_share
from hexrig_pipeline.study.recording import Recorder, Studied, Values, values_of

# Each cost takes a run of the model. In a large one, the nodes that lose least go without.
MAX_COSTING_S = 45.0
# Less than this, which is 100 dB, is float32's own rounding.
MIN_NOISE_SHARE = 1e-5


def costliest_sample(counterparts: Counterparts, samples: Sequence[Sample]) -> int:
    """Gives the number of the sample in which the quantized graph is furthest from the float one."""
    floats, references = Recorder(counterparts.floats), Recorder(counterparts.reference)
    costs = [_worst(_outputs(floats.module, each), _outputs(references.module, each)) for each in samples]
    return max(range(len(samples)), key=lambda number: noise_share(costs[number]))


def quantizer_errors(counterparts: Counterparts, studied: Studied, with_costs: bool) -> dict[str, NodeError]:
    """Gives each quantized node's distance from float, its own loss, any clipping, and if asked its loss's cost."""
    floats, references = values_of(counterparts.floats, studied), values_of(counterparts.reference, studied)
    unrounded = {
        name: references[node.name]
        for name, node in counterparts.by_name.items()
        if node.name in references and name in floats and references[node.name].shape == floats[name].shape
    }
    stored = {name: as_stored(value, counterparts.encoding(name)) for name, value in unrounded.items()}
    # The readers of such a batch norm get the right value, so the loss counts only at its host.
    norms = {norm: stored[host] for host, norm in counterparts.misfolded.items() if host in stored}
    on_stored = _OnStoredValues(counterparts.floats, stored | norms)
    on_stored.record(studied)
    exacts = {name: value for name, value in on_stored.exact.items() if name in stored}

    errors: dict[str, NodeError] = {name: {} for name in exacts}
    for name, exact in exacts.items():
        if encoding := counterparts.encoding(name):
            errors[name] = {
                "quantizer": distance(floats[name], stored[name]),
                "loss": distance(exact, stored[name]),
                "rounding": distance(unrounded[name], stored[name]),
            }
            if clipping := _clipping(unrounded[name], encoding):
                errors[name]["clipping"] = clipping
    if with_costs:
        for name, cost in _costs(counterparts.floats, studied, exacts, stored).items():
            errors[name]["cost"] = cost
    for host in counterparts.misfolded.keys() & errors.keys():
        errors[host]["misfolded"] = counterparts.misfolded[host]
    return errors


class _OnStoredValues(Recorder):
    """Runs each float op on the quantized graph's values, and keeps what it gives there as the node's exact value."""

    def __init__(self, graph: GraphModule, stored: Values) -> None:
        super().__init__(graph)
        self._stored = stored
        self.exact: Values = {}

    def replaced(self, node: Node, value: Any) -> Any:
        if node.name not in self._stored or value.shape != self._stored[node.name].shape:
            return value
        self.exact[node.name] = value.clone()
        return self._stored[node.name].to(value.dtype, copy=True)


class _WithOneLoss(Interpreter):
    """Runs the float graph, and adds to one node's value the error that quantizing gave it."""

    def __init__(self, module: torch.nn.Module, name: str, exact: torch.Tensor, stored: torch.Tensor) -> None:
        super().__init__(module)
        self._name, self._exact, self._stored = name, exact, stored

    def run_node(self, n: Node) -> Any:
        value = super().run_node(n)
        if n.name != self._name:
            return value
        # The difference from a mask's huge value would lose all else in rounding.
        lossy = torch.where(self._exact.abs() < FP16_MAX, value + (self._stored - self._exact), self._stored)
        return lossy.to(value.dtype)


def _costs(graph: GraphModule, studied: Studied, exact: Values, stored: Values) -> dict[str, Distance]:
    recorder = Recorder(graph)
    for sample in studied.earlier:
        _outputs(recorder.module, sample)
    state = [(each, each.clone()) for each in recorder.module.buffers()]

    def outputs(interpreter: Interpreter) -> list[torch.Tensor]:
        given = [each.clone() for each in _outputs(interpreter, studied.sample)]
        for buffer, first in state:
            buffer.detach().copy_(first)
        return given

    wanted, deadline = outputs(Interpreter(recorder.module)), time.monotonic() + MAX_COSTING_S
    losses = {name: distance(value, stored[name]) for name, value in exact.items() if value.is_floating_point()}
    costs = {}
    for name in sorted(losses, key=lambda name: -noise_share(losses[name])):
        if losses[name]["noise"] > losses[name]["signal"] * MIN_NOISE_SHARE and time.monotonic() < deadline:
            costs[name] = _worst(wanted, outputs(_WithOneLoss(recorder.module, name, exact[name], stored[name])))
    return costs


def _outputs(runner: Any, sample: Sample) -> list[torch.Tensor]:
    """Runs a graph or an interpreter of one, and gives its float outputs, since only those are held to a limit."""
    interpreter = runner if isinstance(runner, Interpreter) else Interpreter(runner)
    return [each for each in tensor_outputs(interpreter, sample) if each.is_floating_point()]


def _worst(wanted: list[torch.Tensor], actual: list[torch.Tensor]) -> Distance:
    nothing: Distance = {"signal": 0.0, "noise": 0.0}
    return max(map(distance, wanted, actual), key=noise_share, default=nothing)


def _clipping(value: torch.Tensor, encoding: Quantization) -> Clipping | None:
    """Describes how a value leaves its encoding's range, if it does so by more than a step."""
    step = encoding["scale"]
    low, high = ((end - encoding["zero_point"]) * step for end in (encoding["quant_min"], encoding["quant_max"]))
    seen = value[value.abs() < FP16_MAX].double()
    if not seen.numel() or (seen.min() >= low - step and seen.max() <= high + step):
        return None
    return {
        "calibrated": [low, high],
        "seen": [seen.min().item(), seen.max().item()],
        "noise": distance(seen, seen.clamp(low, high))["noise"],
    }
