"""Compares and spells the figures of metrics."""

import math
from collections.abc import Mapping

# A metric that is worked out in float32 gives 0.89999998 for nine in ten.
FLOAT32_ERROR = 2e-7
FIGURES_IN_BRIEF = 2


def exceeds(figure: float, limit: float) -> bool:
    """Tells whether a figure is above a limit by more than float32's rounding."""
    return figure > limit and not math.isclose(figure, limit, rel_tol=FLOAT32_ERROR)


def spell_figure(figure: float | None) -> str:
    """Spells a metric's figure with five significant digits at most, or as a dash if there is none."""
    return "-" if figure is None else f"{figure:.5g}"


def spell_figures(figures: Mapping[str, float | None]) -> str:
    """Spells the first few metrics for a table's cell, such as `top1 0.905, top5 0.99`."""
    return ", ".join(f"{name} {spell_figure(figure)}" for name, figure in [*figures.items()][:FIGURES_IN_BRIEF])
