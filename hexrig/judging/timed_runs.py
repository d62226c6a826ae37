"""Reads the latency figures of a timed run on a phone: as hexrig's runner gave them, or from ExecuTorch's log."""

import re
from collections.abc import Sequence
from math import ceil
from statistics import median

from hexrig.judging.accuracy.metrics import Read
from hexrig.judging.diagnosis import decode_log
from hexrig.judging.etdump import op_cycles
from hexrig.latency import Latency, LatencyRequest, OpCycles
from hexrig.observation import TimedRun
from hexrig.values.durations import DAY_S

# The runner's closing line, "Total 20 inference took…", is no sample.
_SAMPLE = re.compile(r"(?<!Total )\b1 inference took (\d+\.\d+) ms")
# ExecuTorch's own log and logcat both have the time in this form.
_TIME = r"(\d\d):(\d\d):(\d\d\.\d+) .*"
_PROGRAM_PARSED = re.compile(_TIME + r"Model file \S+ is loaded\.")
_METHOD_LOADED = re.compile(_TIME + r"Method loaded\.")


def latency_of(run: TimedRun, read: Read) -> Latency | None:
    """Gives a timed run's figures, or None unless it has every sample."""
    ops = op_cycles(read(run.etdump)) if run.etdump else []
    temperatures_c = (run.temperature_before_c, run.temperature_after_c)
    if run.figures is None:
        return latency_in(decode_log(read(run.log)), run.request, temperatures_c, ops)
    latency = _latency(run.figures.times_ms, run.figures.load_ms, run.request, temperatures_c, ops)
    return latency and latency.model_copy(update={"peak_memory_bytes": run.figures.peak_memory_bytes})


def latency_in(
    log: str, request: LatencyRequest, temperatures_c: tuple[float | None, float | None], ops: Sequence[OpCycles] = ()
) -> Latency | None:
    """Reads a timed run's figures from the log of ExecuTorch's runner.

    It gives None unless the log has every run: with lines missing, warm-up could pass for samples.
    """
    runs_ms = [float(found) for found in _SAMPLE.findall(log)]
    return _latency(runs_ms[request.warm_up :], _load_ms(log), request, temperatures_c, ops)


def _latency(
    samples_ms: Sequence[float],
    load_ms: float | None,
    request: LatencyRequest,
    temperatures_c: tuple[float | None, float | None],
    ops: Sequence[OpCycles],
) -> Latency | None:
    if len(samples_ms) != request.samples:
        return None
    return Latency(
        samples_ms=tuple(samples_ms),
        median_ms=median(samples_ms),
        p90_ms=sorted(samples_ms)[ceil(9 * len(samples_ms) / 10) - 1],
        load_ms=load_ms,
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
