"""Excuses near-ties: places where a healthy backend may decide otherwise than PyTorch."""

import numpy as np

from hexrig.judging.accuracy.metrics import Array, Read, amplitude, as_real, load, rms
from hexrig.observation import Comparison, Operand, Selection

# Each of two operands may be rounded by one step.
ROUNDING_STEPS = 2.01
FP16_ROUNDING = 2.0**-9
# Rounding flips some ties, where a wrong operator flips most. Below this many, that cannot be told.
FEWEST_TIES_TO_TELL = 4


def excused_by_comparison(comparison: Comparison, differs: Array, min_sqnr_db: float, read: Read) -> Array:
    """Marks those of the differing places whose operands were within rounding of each other."""
    left, right = (load(operand.values, read) for operand in (comparison.left, comparison.right))
    margins = [
        _margin(operand, values, min_sqnr_db)
        for operand, values in ((comparison.left, left), (comparison.right, right))
    ]
    margin = np.maximum(*margins)
    gap = np.abs(as_real(left) - as_real(right))
    near, exact = (
        np.broadcast_to(places & (margin > 0), comparison.shape).reshape(differs.shape)
        for places in (gap <= margin, gap == 0)
    )
    for ties in (exact, near):
        if ties.sum() >= FEWEST_TIES_TO_TELL and (ties & differs).sum() > ties.sum() / 2:
            near = near & ~ties
    excused: Array = near & differs
    return excused


def wrong_indices(selection: Selection, reference: Array, actual: Array, min_sqnr_db: float, read: Read) -> Array:
    """Marks each index that is out of range, repeated, or selects a value unlike the reference's."""
    source = load(selection.source.values, read)
    dim = selection.dim
    expected, given = (indices.reshape(selection.shape).astype(np.int64) for indices in (reference, actual))
    in_range = (given >= 0) & (given < source.shape[dim])
    given_in_range = np.where(in_range, given, expected)
    wanted, chosen = (np.take_along_axis(source, at, dim) for at in (expected, given_in_range))
    margin = np.take_along_axis(_margin(selection.source, source, min_sqnr_db), expected, dim)
    alike = (given == expected) | (wanted == chosen) | (np.abs(as_real(wanted) - as_real(chosen)) <= margin)
    wrong = ~in_range | ~alike
    if selection.distinct:
        wrong |= _repeats(given, dim)
    return np.asarray(wrong).reshape(reference.shape)


def _repeats(indices: Array, dim: int) -> Array:
    order = np.argsort(indices, axis=dim, kind="stable")
    in_order = np.take_along_axis(indices, order, dim)
    repeats = np.zeros(indices.shape, dtype=bool)
    np.put_along_axis(repeats, order, np.diff(in_order, axis=dim, prepend=-1) == 0, dim)
    return repeats


def _margin(operand: Operand, values: Array, min_sqnr_db: float) -> Array:
    """How far each value may be off: its format's rounding, or the error that the SQNR threshold allows."""
    if values.dtype.kind != "f":
        return np.zeros(values.shape)
    finite = np.where(np.isfinite(values), np.abs(values), 0).astype(np.float64)
    rounding = operand.quantization.scale * ROUNDING_STEPS if operand.quantization else finite * FP16_ROUNDING
    # A threshold is not computed, and the median is not led astray by a mask's huge values.
    allowed = min(rms(finite), 2 * float(np.median(finite))) * amplitude(min_sqnr_db) if finite.size > 1 else 0
    return np.broadcast_to(np.maximum(rounding, allowed), values.shape)
