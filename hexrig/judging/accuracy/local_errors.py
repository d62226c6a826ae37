"""Finds errors that are confined to a few elements or one row, which a large tensor's SQNR would hide."""

from math import prod

import numpy as np

from hexrig.judging.accuracy.metrics import Array, amplitude
from hexrig.judging.accuracy.thresholds import Thresholds

# A healthy 8-bit softmax over 1,000 values is off by up to 6 steps.
MIN_ELEMENT_STEPS = 8.5
MIN_SLICE_RMS_STEPS = 3.0
# A slice may be this much worse than the whole tensor must be.
SLICE_ALLOWANCE_DB = 10.0
MIN_SLICE_ELEMENTS = 16


def far_off(reference: Array, error: Array, level: float, step: float | None, thresholds: Thresholds) -> Array:
    """Marks the elements whose error is large against both their own value and the tensor's RMS, which is `level`."""
    scale = np.maximum(np.abs(reference), level)
    limit = np.maximum(scale * amplitude(thresholds.min_element_db), MIN_ELEMENT_STEPS * (step or 0))
    return np.asarray(error > limit)


class Slices:
    """Sums up a tensor by slices, such as its rows or channels, to find one that is much worse than the rest."""

    def __init__(self, shape: tuple[int, ...], level: float, step: float | None, thresholds: Thresholds) -> None:
        self._shape = shape
        self._allowed = amplitude(min(thresholds.min_sqnr_db - SLICE_ALLOWANCE_DB, thresholds.min_element_db * 3))
        self.floor = max(level * self._allowed, MIN_SLICE_RMS_STEPS * (step or 0))
        """No slice is bad unless some error is above this."""
        self._squares = {
            dim: np.zeros((2, length))
            for dim, length in enumerate(shape)
            if length > 1 and prod(shape) // length >= MIN_SLICE_ELEMENTS
        }

    def add(self, start: int, reference: Array, error: Array) -> None:
        """Takes in a flat block of the tensor, which begins at the element `start`."""
        places = np.arange(start, start + error.size)
        for dim, sums in self._squares.items():
            indices = places // prod(self._shape[dim + 1 :]) % self._shape[dim]
            sums += [np.bincount(indices, np.square(block), self._shape[dim]) for block in (reference, error)]

    def worst(self) -> tuple[int, int] | None:
        """Gives the dim and index of a bad slice, if there is one."""
        for dim, sums in self._squares.items():
            signal, noise = np.sqrt(sums / (prod(self._shape) // self._shape[dim]))
            excess = noise / np.maximum(signal * self._allowed, self.floor)
            if excess.max() > 1:
                return dim, int(excess.argmax())
        return None
