import pytest

from hexrig.errors import InputError
from hexrig.values.durations import seconds_in


@pytest.mark.parametrize(("typed", "seconds"), [("600", 600), (" 10M ", 600), ("1.5 h", 5400), ("0", 0)])
def test_budget_is_in_seconds_unless_it_has_a_unit(typed, seconds):
    assert seconds_in(typed, "--budget", bare_unit="s") == seconds


@pytest.mark.parametrize(("typed", "bare_unit"), [("600", ""), ("", "s"), ("-1", "s"), ("nan", "s"), ("1h30", "s")])
def test_what_is_no_duration_is_refused(typed, bare_unit):
    with pytest.raises(InputError, match="no duration"):
        seconds_in(typed, "--budget", bare_unit)
