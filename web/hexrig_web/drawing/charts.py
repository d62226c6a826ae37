"""Works out where the marks of each chart go."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import NamedTuple

from hexrig.result import Histogram, Verdict

MIN_SEGMENT_PERCENT = 1.0
MIN_TREND_SPAN = 0.1
MAX_LINKED_DOTS = 400
SCATTER_SIZE = 340
EXACT_GAP = 40
HIGHEST_DB, LOWEST_DB, TICK_DB = 100, -40, 20


class Segment(NamedTuple):
    """One verdict's part of a stacked bar, in percent."""

    verdict: Verdict
    cells: int
    start: float
    width: float


def segments(counts: Mapping[Verdict, int], total: int) -> list[Segment]:
    """Splits a stacked bar among verdicts. Each has a least width, so one failure in thousands still shows."""
    widths = {v: max(100 * counts[v] / total, MIN_SEGMENT_PERCENT) for v in reversed(Verdict) if counts.get(v)}
    scale = 100 / max(100, sum(widths.values()))
    found, start = [], 0.0
    for verdict, width in widths.items():
        found.append(Segment(verdict, counts[verdict], round(start, 2), round(width * scale, 2)))
        start += width * scale
    return found


def trend(rates: Sequence[float], width: int, height: int) -> list[tuple[float, float]]:
    """Places the points of a sparkline. It spans at least ten percentage points, so a small wobble looks small."""
    span = max(max(rates) - min(rates), MIN_TREND_SPAN)
    middle, step = (max(rates) + min(rates)) / 2, width / max(len(rates) - 1, 1)
    return [
        (round(width - step * (len(rates) - 1 - at), 1), round(height * (0.5 - (rate - middle) / span), 1))
        for at, rate in enumerate(rates)
    ]


class Bin(NamedTuple):
    """One bar of an error histogram."""

    label: str
    elements: int
    height: float
    """From 0 to 1, by the logarithm: the few worst elements matter most."""


def bins(histogram: Histogram) -> list[Bin]:
    """Gives a histogram's bars, with their labels."""
    top = log10(1 + max(histogram.counts, default=0)) or 1
    labels = map(_steps_label if histogram.unit == "steps" else _edge_label, (0.0, *histogram.edges), histogram.edges)
    return [
        Bin(label, count, round(log10(1 + count) / top, 3))
        for label, count in zip(labels, histogram.counts, strict=True)
    ]


def _steps_label(low: float, high: float) -> str:
    """Labels a bar with the quantization steps that it covers.

    Errors are whole steps, and the edges lie between them.
    """
    if high <= 0.5:
        return "≤½" if high else "0"
    first, last = ceil(low), floor(high)
    return str(first) if first >= last else f"{first}-{last}" if last < 100 else f"≤{last}"


def _edge_label(_: float, edge: float) -> str:
    return f"{edge:.4g}" if edge == 0 or 0.01 <= edge < 10_000 else f"{edge:.0e}".replace("e-0", "e-").replace("+0", "")


class Sample(NamedTuple):
    """A changed cell's SQNR before and after, with the result that its dot links to."""

    before_db: float
    after_db: float
    change: str
    result: int
    label: str


class Dot(NamedTuple):
    """A changed cell's place in the scatter plot."""

    x: int
    y: int
    sample: Sample


@dataclass(frozen=True)
class Scatter:
    """A scatter plot, ready to draw."""

    ticks: list[tuple[int, str]]
    """From the origin, the same on both axes."""
    crowd: str
    """One path for all the dots that are no links."""
    dots: list[Dot]
    size: int = SCATTER_SIZE


def scatter(unchanged: Iterable[tuple[float, float]], changed: Sequence[Sample]) -> Scatter | None:
    """Plots SQNR before against after, or gives None without figures.

    All that is as good as exact has one place, past the last tick.
    """
    crowd = {*unchanged, *(sample[:2] for sample in changed[MAX_LINKED_DOTS:])}
    values = {value for pair in (*crowd, *(sample[:2] for sample in changed)) for value in pair}
    if not values:
        return None
    low = TICK_DB * floor(min(max(min(values), LOWEST_DB), 0) / TICK_DB)
    scale = (SCATTER_SIZE - EXACT_GAP) / (HIGHEST_DB - low)

    def at(value: float) -> int:
        return SCATTER_SIZE if value > HIGHEST_DB else round((max(value, low) - low) * scale)

    points = sorted({(at(before), SCATTER_SIZE - at(after)) for before, after in crowd})
    return Scatter(
        ticks=[*((at(db), str(db)) for db in range(low, HIGHEST_DB + 1, TICK_DB)), (SCATTER_SIZE, "more")],
        crowd="".join(f"M{x} {y}h0" for x, y in points),
        dots=[Dot(at(each.before_db), SCATTER_SIZE - at(each.after_db), each) for each in changed[:MAX_LINKED_DOTS]],
    )
