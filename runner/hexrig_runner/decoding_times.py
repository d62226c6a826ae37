"""Works out how fast a script decodes, from the time that each of its calls took."""

from collections.abc import Sequence
from statistics import median

from hexrig.script import Script


def decoding_times(script: Script, passes_ms: Sequence[Sequence[float]]) -> tuple[float | None, float | None]:
    """Gives the time to the first token in ms, and the tokens a second after it: each the median of the passes.

    A pass has each call's time. A token counts if a later call takes it, and is there once its scores' call has ended.
    """
    start = script.prompt_from or 0
    tokens = sorted({(best.call, best.output, best.row) for _, best in script.choices if best.call >= start})
    if not (tokens and passes_ms):
        return None, None
    first, last = tokens[0][0], tokens[-1][0]
    first_token_ms = median(sum(calls_ms[start : first + 1]) for calls_ms in passes_ms)
    rest_ms = median(sum(calls_ms[first + 1 : last + 1]) for calls_ms in passes_ms)
    later = sum(call > first for call, _, _ in tokens)
    return round(first_token_ms, 6), round(1000 * later / rest_ms, 6) if rest_ms else None
