"""The tables of latency in a terminal."""

import pytest

from hexrig_cli.output.latency_tables import print_latencies
from tests.made_results import result

TIMES = {"samples_ms": [2], "median_ms": 2, "p90_ms": 3, "load_ms": 40}
PLAIN = TIMES | {"warm_up": 5, "performance_mode": "burst", "temperature_before_c": None, "temperature_after_c": None}
SCRIPTED = PLAIN | {
    "methods": [TIMES | {"name": "prefill", "median_ms": 50, "p90_ms": 60}, TIMES | {"name": "decode"}],
    "first_token_ms": 51.5,
    "tokens_per_s": 440,
    "peak_memory_bytes": 300 * 10**6,
}


@pytest.mark.parametrize(
    ("latency", "shown", "hidden"),
    [
        (PLAIN, ["one 2.000 3.000 40.000"], ["method", "tokens/s"]),
        (SCRIPTED, ["one prefill 50.000 60.000 40.000", "one decode 2.000 3.000", "one 51.500 440.0 300"], []),
    ],
)
def test_script_has_a_row_for_each_method_and_one_for_its_decoding(
    capsys: pytest.CaptureFixture[str], latency: dict[str, object], shown: list[str], hidden: list[str]
) -> None:
    print_latencies([result(), result(latency=latency, serial="one")], max_rows=10)
    printed = " ".join(capsys.readouterr().out.split())
    assert [text for text in (*shown, *hidden) if text in printed] == shown
