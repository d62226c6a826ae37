"""The time to the first token and the tokens a second, from the times of a script's calls."""

import pytest

from hexrig.script import Best, Call, Script
from hexrig.tensors import TensorType
from hexrig_runner.decoding_times import decoding_times


def script(*takes: int | None, prompt_from: int | None = None) -> Script:
    """Gives a call for each entry, which takes the best token of that call, twice."""
    token = TensorType(dtype="int32", shape=(1, 1))
    inputs = [() if of is None else (Best(call=of, output=0, row=-1, type=token),) * 2 for of in takes]
    return Script(calls=tuple(Call(method="decode", inputs=each) for each in inputs), prompt_from=prompt_from)


@pytest.mark.parametrize(
    ("calls", "passes_ms", "expected"),
    [
        (script(None, None, None, 2, 3, 4, prompt_from=1), [[900, 30, 20, 4, 6, 700]], (50, 200)),
        (script(None, 0, None, 2, 3, prompt_from=2), [[900, 900, 30, 5, 700]], (30, 200)),
        (script(None, 0, 1), [[10, 1, 9], [900, 900, 9], [30, 2, 9]], (30, 500)),
        (script(None, 0), [[10, 700]], (10, None)),
        (script(None, None), [[10, 10]], (None, None)),
    ],
    ids=["prompt of two calls", "choice before the prompt", "median of passes", "one token", "no token"],
)
def test_only_the_prompt_and_the_calls_that_give_tokens_count(
    calls: Script, passes_ms: list[list[float]], expected: tuple[float | None, float | None]
) -> None:
    assert decoding_times(calls, passes_ms) == expected
