"""The limits beyond which an output counts as wrong."""

from dataclasses import dataclass, replace
from functools import partial

from hexrig.case import Expectation, Task
from hexrig.observation import Reference
from hexrig.recipe import ACTIVATION_BITS

MIN_SQNR_DB_BY_ACTIVATION_BITS = {8: 30.0, 16: 45.0, None: 35.0}
MIN_SQNR_FLOAT_DB = 10.0
MAX_RMS_STEPS = 1.0
# An element is far off when its error is a quarter of its value, or of the tensor's RMS if that is more.
MIN_ELEMENT_DB = 12.0
# The HTP rounds at other places than PyTorch does, so it may have twice the error of half precision alone.
HALF_ALLOWANCE_DB = 6.0


def at_precision(precision: str, limit: float | dict[str, float] | None) -> float | None:
    """Gives a limit that a case states once, or for each precision. It is None if there is none for this one."""
    return limit.get(precision) if isinstance(limit, dict) else limit


@dataclass(frozen=True)
class Thresholds:
    """The limits and extra checks that one cell is held to."""

    min_sqnr_db: float
    min_sqnr_float_db: float = MIN_SQNR_FLOAT_DB
    max_rms_steps: float = MAX_RMS_STEPS
    min_element_db: float = MIN_ELEMENT_DB
    integer_reference: bool = False
    task: Task | None = None
    is_cases_own: bool = False
    """Whether the case set `min_sqnr_db`, which then holds whatever half precision costs."""
    has_own_float_limit: bool = False
    """Whether the case set `min_sqnr_float_db`."""
    metrics_judge_quantizer: bool = False
    """Whether other figures, such as metrics, take the place of `min_sqnr_float_db`, which the case has not set."""

    @classmethod
    def of(cls, precision: str, expect: Expectation) -> "Thresholds":
        """Takes the case's own limits, and the precision's defaults for the rest."""

        own = partial(at_precision, precision)
        limits = [limit for each in expect.metrics.values() for limit in (each.min, each.max, each.max_drop)]
        has_metric_limits = any(own(limit) is not None for limit in limits)

        def chosen(given: float | dict[str, float] | None, default: float) -> float:
            return default if (value := own(given)) is None else value

        return cls(
            min_sqnr_db=chosen(expect.min_sqnr_db, MIN_SQNR_DB_BY_ACTIVATION_BITS[ACTIVATION_BITS[precision]]),
            min_sqnr_float_db=chosen(expect.min_sqnr_float_db, MIN_SQNR_FLOAT_DB),
            max_rms_steps=chosen(expect.max_rms_steps, MAX_RMS_STEPS),
            min_element_db=chosen(expect.min_element_db, MIN_ELEMENT_DB),
            integer_reference="integer_reference" in expect.checks,
            task=expect.task,
            is_cases_own=own(expect.min_sqnr_db) is not None,
            has_own_float_limit=own(expect.min_sqnr_float_db) is not None,
            metrics_judge_quantizer=has_metric_limits and own(expect.min_sqnr_float_db) is None,
        )

    def for_cache(self) -> "Thresholds":
        """Leaves the quantizer's loss in a cache to the outputs that come of it, unless the case has its own limit."""
        return self if self.has_own_float_limit else replace(self, metrics_judge_quantizer=True)

    def for_reference(self, reference: Reference) -> "Thresholds":
        """Lowers the limits for an output that half precision, or rounding that adds up, keeps from being right.

        An overflow earns no allowance, and nor do near-ties, which are excused one by one.
        """
        loss = reference.half_loss
        alone_db = reference.rounding_sqnr_db if loss is None else None if loss.overflow else loss.sqnr_db
        if alone_db is None or reference.comparisons or self.is_cases_own:
            return self
        lowered_by = round(self.min_sqnr_db - (alone_db - HALF_ALLOWANCE_DB), 1)
        if lowered_by <= 0:
            return self
        return replace(self, min_sqnr_db=self.min_sqnr_db - lowered_by, min_element_db=self.min_element_db - lowered_by)
