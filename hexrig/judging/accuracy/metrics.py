"""Loads tensors as arrays, and measures the distance between two."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hexrig.observation import Blob, Output, Tensor
from hexrig.result import EXACT_DB, Histogram

Array = NDArray[Any]
Read = Callable[[Blob], bytes]

STEP_EDGES = (0.0, 0.5, 1.5, 2.5, 4.5, 8.5, 16.5, 32.5, 64.5, 128.5)
ABSOLUTE_EDGES = (0.0, *(10.0**power for power in range(-6, 3)))
SAFE_SQUARES = (1e-200, 1e200)


def load(tensor: Tensor, read: Read) -> Array:
    """Reads a tensor's artifact as an array. bfloat16 becomes float32, since NumPy lacks it."""
    elements = elements_of(read(tensor.data), tensor.dtype)
    if tensor.dim_order is None:
        return elements.reshape(tensor.shape)
    return elements.reshape([tensor.shape[dim] for dim in tensor.dim_order]).transpose(np.argsort(tensor.dim_order))


def elements_of(data: bytes, dtype: str) -> Array:
    """Reads raw elements as a flat array."""
    if dtype == "bfloat16":
        return np.asarray(np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    if dtype == "bool":
        # A backend may write any byte other than 0 for true.
        return np.asarray(np.frombuffer(data, "u1") != 0)
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<"))


def load_output(output: Output, tensor: Tensor, read: Read) -> Array:
    """Reads one of a program's outputs, and dequantizes it if the program gives it quantized."""
    return dequantized(output, load(tensor, read))


def dequantized(output: Output, values: Array) -> Array:
    """Turns an output's stored integers into the numbers that they stand for, if the program gives it quantized."""
    return (as_real(values) - output.stored_as.zero_point) * output.stored_as.scale if output.stored_as else values


def as_real(array: Array) -> Array:
    """Converts to float64. A complex number becomes its two parts along a new last axis."""
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return np.array(array, dtype=np.float64)


def rms(array: Array) -> float:
    """Gives the root mean square, also of values whose squares would overflow or vanish."""
    if array.size == 0:
        return 0.0
    if array.dtype == np.float64 and SAFE_SQUARES[0] < (squares := float(np.vdot(array, array))) < SAFE_SQUARES[1]:
        return math.sqrt(squares / array.size)
    # Scaled first, so that squares neither overflow nor vanish.
    peak = float(np.abs(array).max())
    return peak and peak * float(np.sqrt(np.mean(np.square(array / peak))))


def sqnr_db(reference: Array, error: Array) -> float | None:
    """Gives the ratio of signal to error in dB, which is `EXACT_DB` for no error.

    It is None where the reference is all zeros and the error is not, as there is no signal to compare with.
    """
    return ratio_db(rms(reference), rms(error))


def ratio_db(signal: float, noise: float) -> float | None:
    """Does the same for their root mean squares."""
    if noise == 0:
        return EXACT_DB
    if signal == 0:
        return None
    return _clipped(20 * (math.log10(signal) - math.log10(noise)), EXACT_DB)


def decibels(figure: float) -> str:
    """Spells a figure as a table would spell it from a result, which holds two decimals."""
    return f"{round(figure, 2):.1f} dB"


def amplitude(decibels_below: float) -> float:
    """Converts a level in dB below the signal to a share of the signal's amplitude."""
    return math.pow(10, -_clipped(decibels_below, 2 * EXACT_DB) / 20)


def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def cosine(reference: Array, actual: Array) -> float | None:
    """Gives the cosine similarity, or None if either side is all zeros."""
    reference_rms, actual_rms = rms(reference), rms(actual)
    if reference_rms == 0 or actual_rms == 0:
        return None
    return _clipped(float(np.vdot(reference / reference_rms, actual / actual_rms)) / reference.size, 1.0)


def bin_counts(errors: Array, step: float | None) -> Array:
    """Counts absolute errors in bins: by quantization steps if there is a step, and else by powers of ten."""
    edges = STEP_EDGES if step else ABSOLUTE_EDGES
    return np.bincount(np.searchsorted(edges, errors.ravel() / (step or 1.0)), minlength=len(edges) + 1)


def histogram(counts: Array, largest: float, step: float | None) -> Histogram:
    """Makes a histogram from what `bin_counts` gave, and the largest error, at which the last bin ends."""
    unit: Literal["steps", "absolute"] = "steps" if step else "absolute"
    edges = (*(STEP_EDGES if step else ABSOLUTE_EDGES), largest / (step or 1.0))
    used = np.trim_zeros(counts, "b").tolist()
    return Histogram(unit=unit, edges=edges[: len(used)], counts=tuple(used))
