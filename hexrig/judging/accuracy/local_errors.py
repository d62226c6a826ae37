"""Finds errors that are confined to a few elements or one row, which a large tensor's SQNR would hide."""

import numpy as np

from hexrig.judging.accuracy.metrics import Array, amplitude, rms
from hexrig.judging.accuracy.thresholds import Thresholds

# A healthy 8-bit softmax over 1,000 values is off by up to 6 steps.
MIN_ELEMENT_STEPS = 8.5
MIN_SLICE_RMS_STEPS = 3.0
# A slice may be this much worse than the whole tensor must be.
SLICE_ALLOWANCE_DB = 10.0
MIN_SLICE_ELEMENTS = 16


def far_off(reference: Array, error: Array, step: float | None, thresholds: Thresholds) -> Array:
    """Marks the elements whose error is large against both their own value and the tensor's RMS."""
    scale = np.maximum(np.abs(reference), rms(reference))
    limit = np.maximum(scale * amplitude(thresholds.min_element_db), MIN_ELEMENT_STEPS * (step or 0))
    return np.asarray(error > limit)


def bad_slice(reference: Array, error: Array, step: float | None, thresholds: Thresholds) -> tuple[int, int] | None:
    """Finds the dim and index of a slice, such as a border row or a channel, that is much worse than the rest."""
    level = rms(reference)
    allowed = amplitude(min(thresholds.min_sqnr_db - SLICE_ALLOWANCE_DB, thresholds.min_element_db * 3))
    floor = max(level * allowed, MIN_SLICE_RMS_STEPS * (step or 0))
    if error.max(initial=0) <= floor:
        return None
    for dim, length in enumerate(error.shape):
        if length == 1 or error.size // length < MIN_SLICE_ELEMENTS:
            continue
        others = tuple(axis for axis in range(error.ndim) if axis != dim)
        signal, noise = (np.sqrt(np.mean(np.square(array), axis=others)) for array in (reference, error))
        excess = noise / np.maximum(signal * allowed, floor)
        if excess.max() > 1:
            return dim, int(excess.argmax())
    return None
