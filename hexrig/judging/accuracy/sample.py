"""Checks one output of one sample against PyTorch's."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hexrig.judging.accuracy import metrics
from hexrig.judging.accuracy.integer_reference import off_integer_reference
from hexrig.judging.accuracy.local_errors import bad_slice, far_off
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
    def of(cls, error: Array, step: float | None) -> "Errors":
        """Sums up an array of errors that is not empty."""
        at = tuple(int(index) for index in np.unravel_index(error.argmax(), error.shape))
        return cls(float(error.max()), at, float(error.mean()), metrics.rms(error), metrics.bin_counts(error, step))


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
            first = np.argwhere(places)[0].tolist()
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

    actual, wanted = metrics.load_output(output, tensor, read), load(expected, read)
    with np.errstate(all="ignore"):
        if reference.selection:
            wrong = wrong_indices(reference.selection, wanted, actual, limits.min_sqnr_db, read)
            measured.fail_where("indices", wrong, "select the wrong value")
            measured.excused = int(((actual != wanted) & ~wrong).sum())
        else:
            own = limits.for_reference(reference)
            measured.half_sqnr_db = reference.half_loss.sqnr_db if reference.half_loss else None
            measured.rounding_sqnr_db = reference.rounding_sqnr_db
            measured.lowered_limit_db = None if own is limits else own.min_sqnr_db
            _Values(measured, output, reference, own, read).check(actual, wanted)
    measured.finish()
    return measured


@dataclass
class _Values:
    measured: Measured
    output: Output
    reference: Reference
    limits: Thresholds
    read: Read

    @property
    def step(self) -> float | None:
        return self.output.quantization.scale if self.output.quantization else None

    def check(self, raw_actual: Array, raw_wanted: Array) -> None:
        measured = self.measured
        is_integer = raw_wanted.dtype.kind in "biu"
        actual, wanted = as_real(raw_actual), as_real(raw_wanted)
        floats = as_real(load(self.reference.float_value, self.read)) if self.reference.quantized_value else None
        overflowed = np.zeros(wanted.shape, dtype=bool)
        if floats is not None and floats.shape == wanted.shape:
            # Where the quantized graph overflows in PyTorch, only the float module can judge the program.
            overflowed = np.isfinite(floats) & ~np.isfinite(wanted)
            wanted = np.where(overflowed, floats, wanted)
        both_finite = self._check_finite(actual, wanted)
        judged = both_finite & ~overflowed
        finite = np.where(judged, wanted, 0)
        error = np.abs(np.where(judged, actual, 0) - finite)

        # Integers are compared as they are, since float64 cannot tell large ones apart.
        differs = raw_actual != raw_wanted if is_integer else error > metrics.rms(finite) * self._allowed
        excused = self._near_ties(np.asarray(differs))
        measured.excused += int(excused.sum())
        error = np.where(excused, 0, error)
        measured.errors = Errors.of(error, self.step) if error.size else None
        judged = judged & ~excused
        measured.sqnr_db = metrics.sqnr_db(finite, error)
        measured.cosine = metrics.cosine(finite, np.where(judged, actual, finite))
        if floats is None:
            measured.sqnr_float_db = measured.sqnr_db
        elif floats.shape == actual.shape:
            self._measure_against_float(actual, wanted, floats, both_finite & ~excused, judged)
        if overflowed.any() and not judged.any():
            measured.sqnr_db = measured.quantizer_sqnr_db = None
            self._check_against_float()
            return

        if is_integer:
            measured.fail_where("integers", differs & ~excused, "differ")
        else:
            self._check_sqnr(finite, error)
            if floats is None or overflowed.any() or not self.limits.metrics_judge_quantizer:
                self._check_against_float()
            self._check_integer_reference(actual)

    @property
    def _allowed(self) -> float:
        return metrics.amplitude(self.limits.min_sqnr_db)

    def _check_finite(self, actual: Array, wanted: Array) -> Array:
        """Check the places that are not finite, and give the others."""
        saturated = np.isinf(wanted) & (np.sign(wanted) * actual >= FP16_MAX)
        undefined = np.isnan(wanted)
        both_finite: Array = np.isfinite(actual) & np.isfinite(wanted)
        wrong = ~both_finite & ~saturated & ~undefined
        unmatched = undefined & ~np.isnan(actual)
        if undefined.all():
            wrong = unmatched
        else:
            self.measured.excused += int(unmatched.sum())
        self.measured.fail_where("nonfinite", np.asarray(wrong), "are NaN or inf on one side only")
        return both_finite

    def _near_ties(self, differs: Array) -> Array:
        excused = np.zeros(differs.shape, dtype=bool)
        for comparison in self.reference.comparisons if differs.any() else ():
            excused |= excused_by_comparison(comparison, differs, self.limits.min_sqnr_db, self.read)
        return excused

    def _measure_against_float(self, actual: Array, wanted: Array, floats: Array, ours: Array, its: Array) -> None:
        """Measures the program at the places in `ours`, and the quantized graph at those in `its`."""
        ours, its = ours & np.isfinite(floats), its & np.isfinite(floats)
        self.measured.sqnr_float_db = metrics.sqnr_db(floats[ours], (actual - floats)[ours])
        self.measured.quantizer_sqnr_db = metrics.sqnr_db(floats[its], (wanted - floats)[its])

    def _check_sqnr(self, wanted: Array, error: Array) -> None:
        measured, limits, step = self.measured, self.limits, self.step
        if measured.sqnr_db is None:
            nonzero = error > max(ZERO_TOLERANCE, 1.01 * (step or 0))
            measured.fail_where("zeros", np.asarray(nonzero), "are not zero, as all should be")
            return
        rms_steps = metrics.rms(error) / step if step else None
        if measured.sqnr_db < limits.min_sqnr_db and (rms_steps is None or rms_steps > limits.max_rms_steps * 1.001):
            steps = f", with an RMS error of {rms_steps:.1f} steps" if rms_steps else ""
            measured.failures["sqnr"] = f"SQNR is {decibels(measured.sqnr_db)}, under {limits.min_sqnr_db:g}{steps}"
            measured.failures["sqnr"] += self._half_alone()
        elif measured.sqnr_db >= limits.min_element_db:
            self._check_locally(wanted, error)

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

    def _check_locally(self, wanted: Array, error: Array) -> None:
        measured = self.measured
        measured.fail_where("elements", far_off(wanted, error, self.step, self.limits), "are far off")
        if "elements" not in measured.failures and (found := bad_slice(wanted, error, self.step, self.limits)):
            measured.failures["elements"] = "the slice at dim {}, index {} is far worse than the rest".format(*found)

    def _check_integer_reference(self, actual: Array) -> None:
        op, encoding = self.reference.integer_op, self.output.quantization
        if self.limits.integer_reference and op and encoding:
            wrong = off_integer_reference(op, encoding, actual, self.read)
            self.measured.fail_where("integer_reference", wrong, f"differ from the integer {op.op}")
