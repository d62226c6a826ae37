from pathlib import Path

import pytest

from tests.chaos.phone_campaign import SHORT, run_campaign

pytestmark = pytest.mark.real


def test_no_fault_loses_a_result_or_changes_a_verdict(tmp_path: Path) -> None:
    tally = run_campaign(SHORT, 1, tmp_path)
    assert tally.problems() == [], tally
