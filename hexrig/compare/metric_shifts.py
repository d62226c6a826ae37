"""Decides whether a metric has fallen from one result to another."""

from hexrig.case import MetricLimits
from hexrig.record import Record
from hexrig.result import Accuracy
from hexrig.values.figures import exceeds

DEFAULT_TOLERANCE = 0.01
"""As a share of the base's figure."""
# The task's other figures follow single near-ties, so they count only where the case has limits for them.
MAIN_TASK_FIGURES = ("top1_agreement", "embedding_cosine")


class Standard(Record):
    """A program's figure for a metric, with what it takes to compare it."""

    figure: float
    lower_is_better: bool = False
    tolerance: float | None = None
    of_float: float | None = None
    """The float module's figure, where the result has it."""


def standards_of(accuracy: Accuracy | None) -> dict[str, Standard]:
    """Gives the figures of a result that a later result must keep, by their names."""
    if accuracy is None:
        return {}
    found = {}
    for name, figure in accuracy.figures.items():
        if figure is not None and (name in accuracy.metrics or name in MAIN_TASK_FIGURES):
            limits = accuracy.metric_limits.get(name, MetricLimits())
            found[name] = Standard(
                figure=figure,
                lower_is_better=limits.lower_is_better,
                tolerance=limits.tolerance,
                of_float=accuracy.metrics[name].float if name in accuracy.metrics else None,
            )
    return found


def has_fallen(base: Standard, candidate: Standard) -> bool:
    """Tells whether the candidate's figure is worse than the base's by more than the candidate's tolerance."""
    tolerance = DEFAULT_TOLERANCE * abs(base.figure) if candidate.tolerance is None else candidate.tolerance
    if candidate.lower_is_better:
        return exceeds(candidate.figure, base.figure + tolerance)
    return exceeds(base.figure, candidate.figure + tolerance)
