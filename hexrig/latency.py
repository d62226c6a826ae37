"""Latency on a phone: what a job asks for, the figures in a timed run's log, and whether they have moved. Pure."""

import re
from collections import Counter
from collections.abc import Sequence
from math import ceil, erfc, sqrt
from statistics import median
from typing import Literal

from pydantic import Field

from hexrig.record import Record, UserRecord

PerformanceMode = Literal[
    "default",
    "sustained_high_performance",
    "burst",
    "high_performance",
    "power_saver",
    "low_power_saver",
    "high_power_saver",
    "low_balanced",
    "balanced",
]
"""In the order of the numbers that ExecuTorch gives them."""

DAY_S = 86_400
SIGNIFICANCE = 0.01
# A whole run shifts by a percent or two with the phone's warmth, which no test on its samples can see.
MIN_SHIFT_RATIO = 1.05
# The runner's closing line, "Total 20 inference took…", is no sample.
_SAMPLE = re.compile(r"(?<!Total )\b1 inference took (\d+\.\d+) ms")
# ExecuTorch's own log and logcat both have the time in this form.
_TIME = r"(\d\d):(\d\d):(\d\d\.\d+) .*"
_PROGRAM_PARSED = re.compile(_TIME + r"Model file \S+ is loaded\.")
_METHOD_LOADED = re.compile(_TIME + r"Method loaded\.")


class LatencyRequest(UserRecord):
    warm_up: int = Field(5, ge=0, le=1000, description="Runs before the first sample.")
    samples: int = Field(30, ge=1, le=1000)
    performance_mode: PerformanceMode = "burst"
    per_op: bool = Field(False, description="Also read each op's cycles, in a run of its own.")


class OpCycles(Record):
    name: str
    cycles: int


class Latency(Record):
    samples_ms: tuple[float, ...]
    median_ms: float
    p90_ms: float
    load_ms: float | None
    warm_up: int
    performance_mode: PerformanceMode
    temperature_before_c: float | None
    temperature_after_c: float | None
    ops: tuple[OpCycles, ...] = ()


class Timings(Record):
    phone_model: str
    mode: PerformanceMode
    samples_ms: tuple[float, ...]


def latency_shift(before: Timings, after: Timings) -> tuple[float, float] | None:
    """Both medians, if they were taken alike, and are further apart than noise and than the least that matters."""
    if (before.phone_model, before.mode) != (after.phone_model, after.mode):
        return None
    medians = median(before.samples_ms), median(after.samples_ms)
    is_large = min(medians) > 0 and max(medians) >= MIN_SHIFT_RATIO * min(medians)
    return medians if is_large and rank_test(before.samples_ms, after.samples_ms) < SIGNIFICANCE else None


def rank_test(one: Sequence[float], other: Sequence[float]) -> float:
    """The two-sided p of Mann and Whitney's U, by the normal approximation, corrected for ties and continuity."""
    counts, total, pairs = Counter([*one, *other]), len(one) + len(other), len(one) * len(other)
    ranks, below = {}, 0
    for value, count in sorted(counts.items()):
        ranks[value] = below + (count + 1) / 2
        below += count
    u = sum(ranks[value] for value in one) - len(one) * (len(one) + 1) / 2
    ties = sum(count**3 - count for count in counts.values()) / (total * (total - 1))
    variance = pairs * (total + 1 - ties) / 12
    return min(1.0, erfc((abs(u - pairs / 2) - 0.5) / sqrt(2 * variance))) if variance > 0 else 1.0


def latency_in(
    log: str, request: LatencyRequest, temperatures_c: tuple[float | None, float | None], ops: Sequence[OpCycles] = ()
) -> Latency | None:
    """None unless the log has every run: with lines missing, warm-up could pass for samples."""
    runs_ms = [float(found) for found in _SAMPLE.findall(log)]
    if len(runs_ms) != request.warm_up + request.samples:
        return None
    samples_ms = runs_ms[request.warm_up :]
    return Latency(
        samples_ms=tuple(samples_ms),
        median_ms=median(samples_ms),
        p90_ms=sorted(samples_ms)[ceil(9 * len(samples_ms) / 10) - 1],
        load_ms=_load_ms(log),
        warm_up=request.warm_up,
        performance_mode=request.performance_mode,
        temperature_before_c=temperatures_c[0],
        temperature_after_c=temperatures_c[1],
        ops=tuple(ops),
    )


def _load_ms(log: str) -> float | None:
    start, end = _PROGRAM_PARSED.search(log), _METHOD_LOADED.search(log)
    return round(1000 * ((_seconds(end) - _seconds(start)) % DAY_S), 3) if start and end else None


def _seconds(time: re.Match[str]) -> float:
    return 3600 * int(time[1]) + 60 * int(time[2]) + float(time[3])
