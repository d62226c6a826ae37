import pytest

from hexrig.compare.history_rules import turning_points
from hexrig.result import Verdict


@pytest.mark.parametrize(
    ("verdicts", "first_bad", "first_good"),
    [
        ("pass pass", None, None),
        ("pass mismatch run_error", "1", None),
        ("mismatch mismatch pass pass", "0", "2"),
        ("mismatch pass fallback", "2", None),
        ("pass infra_error mismatch invalid compiled", "2", "4"),
    ],
)
def test_first_bad_and_good_sdk_bound_the_latest_failures(verdicts, first_bad, first_good):
    by_sdk = [(str(sdk), Verdict(verdict)) for sdk, verdict in enumerate(verdicts.split())]
    assert turning_points(by_sdk) == (first_bad, first_good)
