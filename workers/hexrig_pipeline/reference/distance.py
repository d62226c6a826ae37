"""Measures how far apart two of PyTorch's answers are."""

import math

import torch

EXACT_DB = 200.0


def sqnr_db(reference: torch.Tensor, other: torch.Tensor) -> float:
    """Gives the ratio of signal to error in dB, from -200 to 200, over the places where the reference is finite."""
    if reference.shape != other.shape:
        return -EXACT_DB
    wide = torch.complex128 if reference.is_complex() else torch.float64
    places = reference.isfinite()
    signal = reference[places].to(wide)
    noise = float((other[places].to(wide) - signal).norm())
    if noise == 0:
        return EXACT_DB
    ratio = float(signal.norm()) / noise
    return min(max(20 * math.log10(ratio), -EXACT_DB), EXACT_DB) if ratio > 0 else -EXACT_DB
