"""Works out which tokens greedy decoding chose, and which of a script's calls can still be compared after that."""

from collections.abc import Callable, Sequence

import numpy as np

from hexrig.judging.accuracy.metrics import Read, load
from hexrig.script import Best, Script
from hexrig.tensors import Tensor


def best_tokens(script: Script, scores_of: Callable[[Best], Tensor], read: Read) -> tuple[int, ...]:
    """Gives each best token of one run. It is -1 where the output has no such row."""
    tokens = []
    for _, best in script.choices:
        scores = load(scores_of(best), read)
        rows = scores.reshape(-1, scores.shape[-1]) if scores.size and scores.ndim else np.empty(0)
        if -len(rows) <= best.row < len(rows):
            row = rows[best.row].astype(np.float64)
            tokens.append(int(np.nan_to_num(row, nan=-np.inf, posinf=np.inf).argmax()))
        else:
            tokens.append(-1)
    return tuple(tokens)


def departure(one: Sequence[int], other: Sequence[int]) -> int | None:
    """Gives the place of the first token in which two runs differ, or None if there is none."""
    return next((at for at, pair in enumerate(zip(one, other, strict=True)) if pair[0] != pair[1]), None)


def calls_in_common(script: Script, one: Sequence[int], other: Sequence[int]) -> int:
    """Counts the calls before the first that two runs give different tokens."""
    at = departure(one, other)
    return len(script.calls) if at is None else script.choices[at][0]


def forced_calls(script: Script) -> int:
    """Counts the calls before the prompt, or before the first best token if the script starts with its prompt."""
    first_choice = script.choices[0][0] if script.choices else len(script.calls)
    return min(script.prompt_from or first_choice, first_choice)
