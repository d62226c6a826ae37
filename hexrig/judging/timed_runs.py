"""Reads the latency figures of a timed run on a phone: as hexrig's runner gave them, or from ExecuTorch's log."""

import re
from collections.abc import Sequence
from math import ceil
from statistics import median

from hexrig.judging.accuracy.metrics import Read
from hexrig.judging.diagnosis import decode_log
from hexrig.judging.etdump import op_cycles
from hexrig.latency import Latency, LatencyRequest, MethodLatency, OpCycles
from hexrig.observation import MethodFigures, TimedRun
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
    figures = run.figures
    commonest = max(figures.methods, key=lambda method: len(method.times_ms), default=None)
    samples_ms = (commonest or figures).times_ms
    # A script is timed in whole passes, which may give more samples than were asked for.
    if len(samples_ms) < run.request.samples or (len(samples_ms) > run.request.samples and not commonest):
        return None
    of_own_runner = {
        "peak_memory_bytes": figures.peak_memory_bytes,
        "method": commonest and commonest.name,
        "methods": tuple(_of_method(method) for method in figures.methods if method.times_ms),
        "first_token_ms": figures.first_token_ms,
        "tokens_per_s": figures.tokens_per_s,
    }
    return _latency(samples_ms, figures.load_ms, run.request, temperatures_c, ops).model_copy(update=of_own_runner)


def latency_in(
    log: str, request: LatencyRequest, temperatures_c: tuple[float | None, float | None], ops: Sequence[OpCycles] = ()
) -> Latency | None:
    """Reads a timed run's figures from the log of ExecuTorch's runner.

    It gives None unless the log has every run: with lines missing, warm-up could pass for samples.
    """
    samples_ms = [float(found) for found in _SAMPLE.findall(log)][request.warm_up :]
    if len(samples_ms) != request.samples:
        return None
    return _latency(samples_ms, _load_ms(log), request, temperatures_c, ops)


def _latency(
    samples_ms: Sequence[float],
    load_ms: float | None,
    request: LatencyRequest,
    temperatures_c: tuple[float | None, float | None],
    ops: Sequence[OpCycles],
) -> Latency:
    return Latency(
        samples_ms=tuple(samples_ms),
        median_ms=median(samples_ms),
        p90_ms=_p90(samples_ms),
        load_ms=load_ms,
        warm_up=request.warm_up,
        performance_mode=request.performance_mode,
        temperature_before_c=temperatures_c[0],
        temperature_after_c=temperatures_c[1],
        ops=tuple(ops),
    )


def _of_method(method: MethodFigures) -> MethodLatency:
    times_ms = method.times_ms
    return MethodLatency(
        name=method.name, samples_ms=times_ms, median_ms=median(times_ms), p90_ms=_p90(times_ms), load_ms=method.load_ms
    )


def _p90(samples: Sequence[float]) -> float:
    return sorted(samples)[ceil(9 * len(samples) / 10) - 1]


def _load_ms(log: str) -> float | None:
    start, end = _PROGRAM_PARSED.search(log), _METHOD_LOADED.search(log)
    return round(1000 * ((_seconds(end) - _seconds(start)) % DAY_S), 3) if start and end else None


def _seconds(time: re.Match[str]) -> float:
    return 3600 * int(time[1]) + 60 * int(time[2]) + float(time[3])
