from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexrig.errors import InputError
from hexrig.values.cron import latest_due, parse_cron, parse_timezone, times_after

NEW_YORK = "America/New_York"


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-13T12:00-05", ["2027-03-14T03:00-04", "2027-03-15T02:30-04"]),
        ("0,30 2 * * *", "2027-03-13T12:00-05", ["2027-03-14T03:00-04", "2027-03-15T02:00-04"]),
        ("30 1 * * *", "2027-11-06T12:00-04", ["2027-11-07T01:30-04", "2027-11-08T01:30-05"]),
        ("30 1 * * *", "2027-11-07T01:10-05", ["2027-11-08T01:30-05", "2027-11-09T01:30-05"]),
        ("30 * * * *", "2027-11-07T01:00-04", ["2027-11-07T01:30-04", "2027-11-07T01:30-05"]),
    ],
)
def test_times_over_daylight_saving_changes(cron, after, expected):
    assert list(islice(times_after(cron, NEW_YORK, seconds(after)), 2)) == [*map(seconds, expected)]


@pytest.mark.parametrize("zone", [NEW_YORK, "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("cron", ["0 0 * * *", "45 1 * * *", "15 2 * * *"])
def test_fixed_time_fires_once_on_each_day_of_a_year(zone, cron):
    moment, days = seconds("2027-01-01T00:00Z"), []
    for _ in range(365):
        moment = next(times_after(cron, zone, moment + 1))
        days.append(datetime.fromtimestamp(moment, ZoneInfo(zone)).toordinal())
    assert days == list(range(days[0], days[0] + 365))


@given(st.sampled_from(["30 1 * * *", "*/20 * * * *", "0 2 * * 0"]), st.integers(0, 4 * 86_400))
def test_latest_due_is_the_last_time_that_has_passed(cron, late_s):
    times = list(islice(times_after(cron, NEW_YORK, seconds("2027-11-05T00:00Z")), 300 if cron[0] == "*" else 6))
    now = times[0] + late_s
    assert latest_due(cron, NEW_YORK, times[0], now) == max(time for time in times if time <= now)


def test_forms_that_people_type():
    assert [*map(parse_cron, [" 30\t2  * * mon-fri\r\n", "@Daily"])] == ["30 2 * * mon-fri", "0 0 * * *"]
    assert [*map(parse_timezone, ["utc", "america/new york "])] == ["UTC", NEW_YORK]


@pytest.mark.parametrize(
    ("parse", "text", "words"),
    [
        (parse_cron, "0 30 2 * * *", "five fields"),
        (parse_cron, "61 2 * * *", "bad minute"),
        (parse_cron, "0 0 30 2 *", "bad day-of-month"),
        (parse_cron, "0 0 */31 2 1#5", "never fires"),
        (parse_timezone, "Europe/Berlim", "nearest: Europe/Berlin"),
        (parse_timezone, "localtime", "unknown time zone"),
    ],
)
def test_bad_input_names_its_cause(parse, text, words):
    with pytest.raises(InputError, match=words):
        parse(text)
