"""Checks one output of one sample against PyTorch's."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from math import prod
from typing import NamedTuple

import numpy as np

from hexrig.judging.accuracy import metrics
from hexrig.judging.accuracy.blocks import Cosine, Rms, Sqnr, blocks_of
from hexrig.judging.accuracy.integer_reference import off_integer_reference
from hexrig.judging.accuracy.local_errors import Slices, far_off
from hexrig.judging.accuracy.metrics import Array, Read, as_real, decibels, load
from hexrig.judging.accuracy.thresholds import Thresholds
from hexrig.judging.accuracy.ties import excused_by_comparison, wrong_indices
from hexrig.observation import Output, Reference, Tensor
from hexrig.result import EXACT_DB

# The HTP's fp16 has no infinity: it saturates at or beyond this.
FP16_MAX = 65504.0
# Where the reference is all zeros there is no SQNR; this is fp16's precision at 1.
ZERO_TOLERANCE = 2.0**-10


class Errors(NamedTuple):
    """The absolute errors of one output of one sample, without those of elements that are excused or not finite."""

    largest: float
    largest_at: tuple[int, ...]
    mean: float
    rms: float
    bin_counts: Array

    @classmethod
    def of(cls, error: Array, start: int, shape: tuple[int, ...], step: float | None) -> "Errors":
        """Sums up a flat block of a tensor's errors. It is not empty, and begins at the element `start`."""
        at = tuple(int(index) for index in np.unravel_index(start + error.argmax(), shape))
        return cls(float(error.max()), at, float(error.mean()), metrics.rms(error), metrics.bin_counts(error, step))

    @classmethod
    def of_all(cls, blocks: list["Errors"], noise: Rms) -> "Errors":
        """Sums up a tensor's blocks. `noise` has taken the same ones in."""
        if len(blocks) == 1:
            return blocks[0]
        mean = float(np.average([each.mean for each in blocks], weights=[size for _, size in noise.parts]))
        counts = np.sum([each.bin_counts for each in blocks], axis=0)
        return max(blocks, key=lambda each: each.largest)._replace(mean=mean, rms=noise.value, bin_counts=counts)


@dataclass
class Measured:
    """The figures and failed checks of one output of one sample. It keeps no tensor, as there may be many."""

    failures: dict[str, str] = field(default_factory=dict)
    """Each failed check, with its reason, which is empty if another check's says it all."""
    errors: Errors | None = None
    """None for indices, and for an empty output."""
    sqnr_db: float | None = None
    sqnr_float_db: float | None = None
    quantizer_sqnr_db: float | None = None
    half_sqnr_db: float | None = None
    rounding_sqnr_db: float | None = None
    lowered_limit_db: float | None = None
    cosine: float | None = None
    wrong_elements: int = 0
    excused: int = 0
    _wrong: Array | None = None

    def fail_where(self, check: str, places: Array, what: str) -> None:
        """Fails a check if any element is marked in `places`, and says how many are and where the first is."""
        if places.any():
            self._wrong = places if self._wrong is None else self._wrong | places
            first = [int(index) for index in np.unravel_index(places.argmax(), places.shape)]
            self.failures[check] = f"{places.sum()} of {places.size} elements {what}, first at {first}"

    def finish(self) -> None:
        """Counts the wrong elements, and forgets where they are."""
        self.wrong_elements, self._wrong = 0 if self._wrong is None else int(self._wrong.sum()), None


def measure_sample(output: Output, reference: Reference, tensor: Tensor, limits: Thresholds, read: Read) -> Measured:
    """Runs the checks that suit an output: its shape and dtype, then its indices or its values."""
    expected = reference.quantized_value or reference.float_value
    measured = Measured()
    if tensor.shape != expected.shape:
        measured.failures["shape"] = f"its shape is {list(tensor.shape)}, not {list(expected.shape)}"
        return measured
    if tensor.dtype != reference.float_value.dtype and not output.stored_as:
        measured.failures["dtype"] = f"its dtype is {tensor.dtype}, not {reference.float_value.dtype}"

    with np.errstate(all="ignore"):
        if reference.selection:
            actual, wanted = metrics.load_output(output, tensor, read), load(expected, read)
            wrong = wrong_indices(reference.selection, wanted, actual, limits.min_sqnr_db, read)
            measured.fail_where("indices", wrong, "select the wrong value")
            measured.excused = int(((actual != wanted) & ~wrong).sum())
        else:
            own = limits.for_reference(reference)
            measured.half_sqnr_db = reference.half_loss.sqnr_db if reference.half_loss else None
            measured.rounding_sqnr_db = reference.rounding_sqnr_db
            measured.lowered_limit_db = None if own is limits else own.min_sqnr_db
            _Values(measured, output, reference, tensor, own, read).check()
    measured.finish()
    return measured


class _Block(NamedTuple):
    """A flat part of an output and of its references, as real numbers."""

    place: slice
    actual: Array
    wanted: Array
    floats: Array | None
    """The float module's, where `wanted` is the quantized graph's and has the same shape."""
    both_finite: Array
    overflowed: Array
    finite: Array
    """`wanted` where it judges the program, and 0 elsewhere."""
    error: Array
    integers_differ: Array | None


@dataclass
class _Values:
    """Checks an output's values. It goes through them a block at a time, and keeps only marks of the whole."""

    measured: Measured
    output: Output
    reference: Reference
    tensor: Tensor
    limits: Thresholds
    read: Read

    def __post_init__(self) -> None:
        self._expected = self.reference.quantized_value or self.reference.float_value
        self._shape = (*self._expected.shape, *([2] if self._expected.dtype.startswith("complex") else []))
        self._is_integer = self._expected.dtype.startswith(("bool", "int", "uint"))
        self._step = self.output.quantization.scale if self.output.quantization else None
        self._excused: Array | None = None
        self._only_block: _Block | None = None

    def check(self) -> None:
        measured = self.measured
        level, has_overflow, has_judged = self._check_finite()
        self._excuse_near_ties(level)
        self._measure()
        if has_overflow and not has_judged:
            measured.sqnr_db = measured.quantizer_sqnr_db = None
            self._check_against_float()
        elif self._is_integer:
            differs = self._marks(lambda block: self._differs(block, level) & ~self._excused_in(block))
            measured.fail_where("integers", differs, "differ")
        else:
            self._check_sqnr(level)
            if self.reference.quantized_value is None or has_overflow or not self.limits.metrics_judge_quantizer:
                self._check_against_float()
            self._check_integer_reference()

    def _blocks(self) -> Iterator[_Block]:
        if self._only_block:
            yield self._only_block
            return
        of_float = self.reference.float_value
        has_floats = self.reference.quantized_value and of_float.shape == self._expected.shape
        floats = blocks_of(of_float, self.read) if has_floats else repeat(None)
        start = 0
        for raw in zip(blocks_of(self.tensor, self.read), blocks_of(self._expected, self.read), floats, strict=False):
            block = self._block(start, *raw)
            if block.error.size == prod(self._shape):
                self._only_block = block
            start = block.place.stop
            yield block

    def _block(self, start: int, stored: Array, raw_wanted: Array, raw_floats: Array | None) -> _Block:
        raw_actual = metrics.dequantized(self.output, stored)
        actual, wanted = as_real(raw_actual).ravel(), as_real(raw_wanted).ravel()
        floats, overflowed = None, np.zeros(wanted.shape, dtype=bool)
        if raw_floats is not None:
            # Where the quantized graph overflows in PyTorch, only the float module can judge the program.
            floats = as_real(raw_floats).ravel()
            overflowed = np.isfinite(floats) & ~np.isfinite(wanted)
            wanted = np.where(overflowed, floats, wanted)
        both_finite = np.isfinite(actual) & np.isfinite(wanted)
        judged = both_finite & ~overflowed
        finite = np.where(judged, wanted, 0)
        error = np.abs(np.where(judged, actual, 0) - finite)
        # Integers are compared as they are, since float64 cannot tell large ones apart.
        differ = raw_actual != raw_wanted if self._is_integer else None
        place = slice(start, start + wanted.size)
        return _Block(place, actual, wanted, floats, both_finite, overflowed, finite, error, differ)

    def _marks(self, marked_in: Callable[[_Block], Array]) -> Array:
        """Gives the marks of all blocks as one array of the output's shape."""
        marks = np.zeros(prod(self._shape), dtype=bool)
        for block in self._blocks():
            # Memory that is never written is never taken.
            if (marked := marked_in(block)).any():
                marks[block.place] = marked
        return marks.reshape(self._shape)

    def _check_finite(self) -> tuple[float, bool, bool]:
        """Checks the places that are not finite.

        It gives the RMS of the others, whether the reference overflowed anywhere, and whether it judges anywhere.
        """
        level, counts = Rms(), Counter[str]()

        def wrong_in(block: _Block) -> Array:
            actual, wanted = block.actual, block.wanted
            saturated = np.isinf(wanted) & (np.sign(wanted) * actual >= FP16_MAX)
            undefined = np.isnan(wanted)
            level.add(block.finite)
            found = {"defined": ~undefined, "unmatched": undefined & ~np.isnan(actual), "overflowed": block.overflowed}
            found["judged"] = block.both_finite & ~block.overflowed
            counts.update({name: int(np.count_nonzero(places)) for name, places in found.items()})
            return np.asarray(~block.both_finite & ~saturated & ~undefined)

        wrong = self._marks(wrong_in)
        if counts["defined"]:
            self.measured.excused += counts["unmatched"]
        else:
            wrong = self._marks(lambda block: ~np.isnan(block.actual))
        self.measured.fail_where("nonfinite", wrong, "are NaN or inf on one side only")
        return level.value, bool(counts["overflowed"]), bool(counts["judged"])

    def _differs(self, block: _Block, level: float) -> Array:
        if block.integers_differ is not None:
            return block.integers_differ
        return block.error > level * metrics.amplitude(self.limits.min_sqnr_db)

    def _excuse_near_ties(self, level: float) -> None:
        if self.reference.comparisons and (differs := self._marks(partial(self._differs, level=level))).any():
            excused = np.zeros(self._shape, dtype=bool)
            for comparison in self.reference.comparisons:
                excused |= excused_by_comparison(comparison, differs, self.limits.min_sqnr_db, self.read)
            self._excused = excused.ravel()
            self.measured.excused += int(excused.sum())

    def _excused_in(self, block: _Block) -> Array:
        return np.zeros(block.error.shape, dtype=bool) if self._excused is None else self._excused[block.place]

    def _error_in(self, block: _Block) -> Array:
        return block.error if self._excused is None else np.where(self._excused_in(block), 0, block.error)

    def _measure(self) -> None:
        """Measures the program against its reference, and both against the float module."""
        measured, errors = self.measured, []
        sqnr, against_float, of_quantizer, cosine = Sqnr(), Sqnr(), Sqnr(), Cosine()
        for block in self._blocks():
            error, counted = self._error_in(block), block.both_finite & ~self._excused_in(block)
            judged = counted & ~block.overflowed
            errors += [Errors.of(error, block.place.start, self._shape, self._step)] if error.size else []
            sqnr.add(block.finite, error)
            cosine.add(block.finite, np.where(judged, block.actual, block.finite))
            if (floats := block.floats) is not None:
                ours, its = counted & np.isfinite(floats), judged & np.isfinite(floats)
                against_float.add(floats[ours], (block.actual - floats)[ours])
                of_quantizer.add(floats[its], (block.wanted - floats)[its])
        measured.errors = Errors.of_all(errors, sqnr.noise) if errors else None
        measured.sqnr_db, measured.cosine = sqnr.db, cosine.value
        if self.reference.quantized_value is None:
            measured.sqnr_float_db = measured.sqnr_db
        elif against_float.signal.parts:
            measured.sqnr_float_db, measured.quantizer_sqnr_db = against_float.db, of_quantizer.db

    def _check_sqnr(self, level: float) -> None:
        measured, limits, step = self.measured, self.limits, self._step
        if measured.sqnr_db is None:
            nonzero = self._marks(lambda block: self._error_in(block) > max(ZERO_TOLERANCE, 1.01 * (step or 0)))
            measured.fail_where("zeros", nonzero, "are not zero, as all should be")
            return
        rms_steps = (measured.errors.rms if measured.errors else 0) / step if step else None
        if measured.sqnr_db < limits.min_sqnr_db and (rms_steps is None or rms_steps > limits.max_rms_steps * 1.001):
            steps = f", with an RMS error of {rms_steps:.1f} steps" if rms_steps else ""
            measured.failures["sqnr"] = f"SQNR is {decibels(measured.sqnr_db)}, under {limits.min_sqnr_db:g}{steps}"
            measured.failures["sqnr"] += self._half_alone()
        elif measured.sqnr_db >= limits.min_element_db:
            self._check_locally(level)

    def _check_against_float(self) -> None:
        measured, limit = self.measured, self.limits.min_sqnr_float_db
        if measured.sqnr_float_db is None or measured.sqnr_float_db >= limit or "zeros" in measured.failures:
            return
        if self.reference.quantized_value is None and "sqnr" in measured.failures:
            # Without a quantized graph the two figures are one, and it has been told.
            measured.failures["sqnr_float"] = ""
            return
        reason = f"SQNR against float is {decibels(measured.sqnr_float_db)}, under {limit:g}"
        if measured.quantizer_sqnr_db is not None and measured.quantizer_sqnr_db < limit:
            reason += f"; the quantizer alone gives {decibels(measured.quantizer_sqnr_db)} in PyTorch"
        measured.failures["sqnr_float"] = reason + ("" if "sqnr" in measured.failures else self._half_alone())

    def _half_alone(self) -> str:
        loss, rounding_db = self.reference.half_loss, self.reference.rounding_sqnr_db
        if rounding_db is not None and rounding_db < EXACT_DB:
            return f"; rounding alone gives {decibels(rounding_db)} in PyTorch"
        if loss is None or loss.sqnr_db >= EXACT_DB:
            return ""
        overflows = loss.overflow and loss.sqnr_db < self.limits.min_sqnr_db
        cause = f", where {loss.overflow} overflows" if overflows else ""
        return f"; half precision alone gives {decibels(loss.sqnr_db)} in PyTorch{cause}"

    def _check_locally(self, level: float) -> None:
        measured, slices = self.measured, Slices(self._shape, level, self._step, self.limits)
        far = self._marks(lambda block: far_off(block.finite, self._error_in(block), level, self._step, self.limits))
        measured.fail_where("elements", far, "are far off")
        if "elements" in measured.failures or not measured.errors or measured.errors.largest <= slices.floor:
            return
        for block in self._blocks():
            slices.add(block.place.start, block.finite, self._error_in(block))
        if found := slices.worst():
            measured.failures["elements"] = "the slice at dim {}, index {} is far worse than the rest".format(*found)

    def _check_integer_reference(self) -> None:
        op, encoding = self.reference.integer_op, self.output.quantization
        if self.limits.integer_reference and op and encoding:
            actual = as_real(metrics.load_output(self.output, self.tensor, self.read))
            wrong = off_integer_reference(op, encoding, actual, self.read)
            self.measured.fail_where("integer_reference", wrong, f"differ from the integer {op.op}")
