"""Prints how long results took on phones."""

from collections.abc import Sequence

from hexrig.latency import Latency, MethodLatency
from hexrig.result import Result
from hexrig_cli.output.terminal import print_table, say

PLACE = ("case", "recipe", "SoC", "runtime SDK", "phone")


def print_latencies(results: Sequence[Result], max_rows: int) -> None:
    """Prints a row for each timed cell or each method of its script, and then each script's own figures."""
    timed = [(each, each.latency) for each in results if each.latency]
    scripted = [(result, latency) for result, latency in timed if latency.methods]
    rows = [[*_place(result), *times] for result, latency in timed for times in _times(latency, bool(scripted))]
    if rows:
        say("")
        print_table([*PLACE, *(["method"] if scripted else []), "median ms", "p90 ms", "load ms"], rows[:max_rows])
    if scripted:
        say("")
        rows = [[*_place(result), *_of_script(latency)] for result, latency in scripted[:max_rows]]
        print_table([*PLACE, "first token ms", "tokens/s", "peak MB"], rows)


def _place(result: Result) -> list[str]:
    return [result.case, result.recipe, result.soc, result.runtime_sdk, result.serial or ""]


def _times(latency: Latency, has_methods: bool) -> list[list[str]]:
    """Spells the times of each method, or of the only one. With `has_methods`, each row starts with a name."""
    named: dict[str, Latency | MethodLatency] = {each.name: each for each in latency.methods}
    return [
        [*([name] if has_methods else []), *(_spelt(ms, ".3f") for ms in (each.median_ms, each.p90_ms, each.load_ms))]
        for name, each in (named or {"": latency}).items()
    ]


def _of_script(latency: Latency) -> list[str]:
    peak_mb = latency.peak_memory_bytes and latency.peak_memory_bytes / 10**6
    return [_spelt(latency.first_token_ms, ".3f"), _spelt(latency.tokens_per_s, ".1f"), _spelt(peak_mb, ".0f")]


def _spelt(figure: float | None, form: str) -> str:
    return "" if figure is None else format(figure, form)
