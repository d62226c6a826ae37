"""Compares tensors as a study does: rounded as the quantized graph stores them, and apart from a mask's values."""

import math

import torch

from hexrig_pipeline.messages.studies import Distance
from hexrig_pipeline.messages.tensors import Quantization

# The HTP's fp16 has no infinity: it saturates here.
FP16_MAX = 65504.0
# The quantizer writes 255 for a mask's infinity.
MIN_MASK = 200.0
HUGE = 1e39


def as_stored(value: torch.Tensor, encoding: Quantization | None) -> torch.Tensor:
    """Rounds a value to an encoding's steps, and clips it to its range."""
    if encoding is None or not value.is_floating_point():
        return value
    scale, zero_point = encoding["scale"], encoding["zero_point"]
    steps = (value.float() * (1 / scale)).round() + zero_point
    stored: torch.Tensor = (steps.clamp(encoding["quant_min"], encoding["quant_max"]) - zero_point) * scale
    return stored


def distance(wanted: torch.Tensor, actual: torch.Tensor) -> Distance:
    """Gives the RMS of the signal and of the error, without a mask's huge values, which would drown the rest."""
    if wanted.shape != actual.shape or wanted.is_complex():
        return {"signal": 0.0, "noise": 0.0}
    wanted, actual = wanted.double(), actual.double()
    is_saturated = (wanted.abs() >= FP16_MAX) & (wanted.sign() * actual >= MIN_MASK)
    judged = ~is_saturated & ~wanted.isnan()
    return {"signal": _rms(wanted[judged]), "noise": _rms((actual - wanted)[judged])}


def noise_share(found: Distance) -> float:
    """Gives the noise over the signal, by which distances can be ranked. It is 0 where there is no signal."""
    return found["noise"] / found["signal"] if found["signal"] else 0.0


def _rms(values: torch.Tensor) -> float:
    return math.sqrt(values.nan_to_num(HUGE).clamp(-HUGE, HUGE).square().mean().item()) if values.numel() else 0.0
