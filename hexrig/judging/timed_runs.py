"""Reads the latency figures from the log of a timed run on a phone."""

import re
from collections.abc import Sequence
from math import ceil
from statistics import median

from hexrig.latency import Latency, LatencyRequest, OpCycles
from hexrig.values.durations import DAY_S

# The runner's closing line, "Total 20 inference took…", is no sample.
_SAMPLE = re.compile(r"(?<!Total )\b1 inference took (\d+\.\d+) ms")
# ExecuTorch's own log and logcat both have the time in this form.
_TIME = r"(\d\d):(\d\d):(\d\d\.\d+) .*"
_PROGRAM_PARSED = re.compile(_TIME + r"Model file \S+ is loaded\.")
_METHOD_LOADED = re.compile(_TIME + r"Method loaded\.")


def latency_in(
    log: str, request: LatencyRequest, temperatures_c: tuple[float | None, float | None], ops: Sequence[OpCycles] = ()
) -> Latency | None:
    """Reads a timed run's figures from its log.

    It gives None unless the log has every run: with lines missing, warm-up could pass for samples.
    """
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
