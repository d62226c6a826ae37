"""Measures how far each node's value is off, by quantizing and on the HTP."""

import math
from typing import Any

import torch
from torch.fx import Node

from hexrig_pipeline.case.cases import Sample
from hexrig_pipeline.messages.studies import Distance, NodeError, NodeErrors
from hexrig_pipeline.messages.tensors import Quantization
from hexrig_pipeline.study.counterparts import Counterparts, tag_of
from hexrig_pipeline.study.outline import Recorder, Values, values_of
from hexrig_pipeline.study.tensor_dump import Dumped

# The HTP's fp16 has no infinity: it saturates here.
FP16_MAX = 65504.0
# The quantizer writes 255 for a mask's infinity.
MIN_MASK = 200.0
HUGE = 1e39


def node_errors(
    counterparts: Counterparts, sample: Sample, floats: Values, dumped: dict[str, list[Dumped]]
) -> NodeErrors:
    """Compares each node's reference value with its float value and, if `dumped` has it, with the HTP's."""
    references = values_of(counterparts.reference, sample)
    on_htp_values = _OnHtpValues(counterparts, references, dumped)
    if dumped:
        on_htp_values.record(sample)
    errors: dict[str, NodeError] = {}
    for name, node in counterparts.by_name.items():
        if node.name not in references or name not in floats:
            continue
        encoding = counterparts.encoding(name)
        reference = _as_stored(references[node.name], encoding)
        errors[name] = {"quantizer": _distance(floats[name], reference)} if encoding else {}
        if name in on_htp_values.measured:
            chosen, own = on_htp_values.measured[name]
            errors[name] |= {"partition": chosen.partition, "total": _distance(reference, chosen.values), "own": own}
    return {"nodes": errors}


class _OnHtpValues(Recorder):
    """Runs the reference, but goes on from the HTP's value wherever there is one. So no error is counted twice."""

    def __init__(self, counterparts: Counterparts, references: Values, dumped: dict[str, list[Dumped]]) -> None:
        super().__init__(counterparts.reference)
        self._counterparts = counterparts
        self._references = references
        self._dumped = dict(dumped)
        self._originals = {node.name: node for node in counterparts.original.graph.nodes}
        self.measured: dict[str, tuple[Dumped, Distance]] = {}

    def replaced(self, node: Node, value: Any) -> Any:
        name = tag_of(node)
        if name is None or not isinstance(value, torch.Tensor):
            return value
        expected = _as_stored(value, self._counterparts.encoding(name))
        candidates = [
            Dumped(each.partition, each.values.reshape(value.shape))
            for each in self._dumped.get(name, ())
            if each.values.numel() == value.numel()
        ]
        if not candidates:
            return value
        best = min(reversed(candidates), key=lambda each: _distance(expected, each.values)["noise"])
        if successor := self._folded_successor(name, best):
            self._dumped[successor] = candidates
            return value
        self.measured[name] = best, _distance(expected, best.values)
        return best.values.to(value.dtype).contiguous()

    def _folded_successor(self, name: str, dumped: Dumped) -> str | None:
        """A pass that folds an op into the one before it, as a batch norm, leaves the tensor under the first's tag."""
        users, by_name = list(self._originals[name].users), self._counterparts.by_name
        if len(users) != 1 or users[0].name in self._dumped or users[0].name not in by_name:
            return None
        own, next_one = (self._references.get(by_name[each].name) for each in (name, users[0].name))
        if own is None or next_one is None or own.shape != next_one.shape:
            return None
        is_closer = _distance(next_one, dumped.values)["noise"] < _distance(own, dumped.values)["noise"]
        return users[0].name if is_closer else None


def _as_stored(value: torch.Tensor, encoding: Quantization | None) -> torch.Tensor:
    if encoding is None or not value.is_floating_point():
        return value
    scale, zero_point = encoding["scale"], encoding["zero_point"]
    steps = (value.float() * (1 / scale)).round() + zero_point
    stored: torch.Tensor = (steps.clamp(encoding["quant_min"], encoding["quant_max"]) - zero_point) * scale
    return stored


def _distance(wanted: torch.Tensor, actual: torch.Tensor) -> Distance:
    """Gives the RMS of the signal and of the error, without a mask's huge values, which would drown the rest."""
    if wanted.shape != actual.shape or wanted.is_complex():
        return {"signal": 0.0, "noise": 0.0}
    wanted, actual = wanted.double(), actual.double()
    is_saturated = (wanted.abs() >= FP16_MAX) & (wanted.sign() * actual >= MIN_MASK)
    judged = ~is_saturated & ~wanted.isnan()
    return {"signal": _rms(wanted[judged]), "noise": _rms((actual - wanted)[judged])}


def _rms(values: torch.Tensor) -> float:
    return math.sqrt(values.nan_to_num(HUGE).clamp(-HUGE, HUGE).square().mean().item()) if values.numel() else 0.0
