"""The limits beyond which an output counts as wrong."""

from dataclasses import dataclass

from hexrig.case import Expectation, Task
from hexrig.recipe import ACTIVATION_BITS

MIN_SQNR_DB_BY_ACTIVATION_BITS = {8: 30.0, 16: 45.0, None: 35.0}
MIN_SQNR_FLOAT_DB = 10.0
MAX_RMS_STEPS = 1.0
# An element is far off when its error is a quarter of its value, or of the tensor's RMS if that is more.
MIN_ELEMENT_DB = 12.0


@dataclass(frozen=True)
class Thresholds:
    """The limits and extra checks that one cell is held to."""

    min_sqnr_db: float
    min_sqnr_float_db: float = MIN_SQNR_FLOAT_DB
    max_rms_steps: float = MAX_RMS_STEPS
    min_element_db: float = MIN_ELEMENT_DB
    integer_reference: bool = False
    task: Task | None = None

    @classmethod
    def of(cls, precision: str, expect: Expectation) -> "Thresholds":
        """Takes the case's own limits, and the precision's defaults for the rest."""

        def chosen(given: float | dict[str, float] | None, default: float) -> float:
            value = given.get(precision) if isinstance(given, dict) else given
            return default if value is None else value

        return cls(
            min_sqnr_db=chosen(expect.min_sqnr_db, MIN_SQNR_DB_BY_ACTIVATION_BITS[ACTIVATION_BITS[precision]]),
            min_sqnr_float_db=chosen(expect.min_sqnr_float_db, MIN_SQNR_FLOAT_DB),
            max_rms_steps=chosen(expect.max_rms_steps, MAX_RMS_STEPS),
            min_element_db=chosen(expect.min_element_db, MIN_ELEMENT_DB),
            integer_reference="integer_reference" in expect.checks,
            task=expect.task,
        )
