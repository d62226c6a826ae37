"""Tells whether a phone's latency has moved by more than noise."""

from collections import Counter
from collections.abc import Sequence
from math import erfc, sqrt
from statistics import median

from hexrig.latency import PerformanceMode
from hexrig.record import Record

SIGNIFICANCE = 0.01
# A whole run shifts by a percent or two with the phone's warmth, which no test on its samples can see.
MIN_SHIFT_RATIO = 1.05


class Timings(Record):
    """A timed run's samples, with the phone model and the mode that they were taken with."""

    phone_model: str
    mode: PerformanceMode
    samples_ms: tuple[float, ...]


def latency_shift(before: Timings, after: Timings) -> tuple[float, float] | None:
    """Gives both medians if latency has moved, and else None.

    The samples must have been taken alike, and differ by more than noise and by enough to matter.
    """
    if (before.phone_model, before.mode) != (after.phone_model, after.mode):
        return None
    medians = median(before.samples_ms), median(after.samples_ms)
    is_large = min(medians) > 0 and max(medians) >= MIN_SHIFT_RATIO * min(medians)
    return medians if is_large and rank_test(before.samples_ms, after.samples_ms) < SIGNIFICANCE else None


def rank_test(one: Sequence[float], other: Sequence[float]) -> float:
    """Gives the two-sided p of Mann and Whitney's U, by the normal approximation, corrected for ties and continuity."""
    counts, total, pairs = Counter([*one, *other]), len(one) + len(other), len(one) * len(other)
    ranks, below = {}, 0
    for value, count in sorted(counts.items()):
        ranks[value] = below + (count + 1) / 2
        below += count
    u = sum(ranks[value] for value in one) - len(one) * (len(one) + 1) / 2
    ties = sum(count**3 - count for count in counts.values()) / (total * (total - 1))
    variance = pairs * (total + 1 - ties) / 12
    return min(1.0, erfc((abs(u - pairs / 2) - 0.5) / sqrt(2 * variance))) if variance > 0 else 1.0
