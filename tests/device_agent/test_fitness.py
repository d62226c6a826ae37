from itertools import count, islice

import pytest

from hexrig.work import Phone, Remedy, Vitals
from hexrig_agent.fitness import MB, Fitness
from hexrig_agent.recovery import REMEDY_INTERVAL_S, Ladder

FITNESS = Fitness(max_temperature_c=42, min_battery_percent=20, min_free_bytes=500 * MB)


@pytest.mark.parametrize(
    ("vitals", "was_resting", "words", "needs_rest"),
    [
        (Vitals(), False, None, False),
        (Vitals(temperature_c=42, battery_percent=20, thermal_status=1, free_bytes=500 * MB), False, None, False),
        (Vitals(temperature_c=42.1), False, "at 39 °C", True),
        (Vitals(temperature_c=40), True, "at 39 °C", True),
        (Vitals(temperature_c=39, battery_percent=25), True, None, False),
        (Vitals(thermal_status=2), False, "throttling", True),
        (Vitals(battery_percent=0), False, "at 25%", True),
        (Vitals(battery_percent=24), True, "at 25%", True),
        (Vitals(free_bytes=0), False, "free at least 500 MB", False),
    ],
)
def test_phone_rests_until_it_is_well_inside_its_limits(
    vitals: Vitals, was_resting: bool, words: str | None, needs_rest: bool
) -> None:
    phone = FITNESS.assess(Phone(serial="A", vitals=vitals), was_resting)
    assert words in phone.problem if words else phone.problem is None
    assert phone.needs_rest is needs_rest


def test_silent_phone_is_reconnected_then_rebooted_once() -> None:
    ladder = Ladder()
    assert [ladder.after_failure(now) for now in (0, 1, 2)] == [None, Remedy.RECONNECT, None]
    later = (ladder.after_failure(1 + turn * REMEDY_INTERVAL_S) for turn in count(1))
    assert list(islice(later, 2)) == [Remedy.RECONNECT, Remedy.REBOOT]
    # An offline phone does not get the request, so it is made again.
    assert list(islice(later, 3)) == [Remedy.RECONNECT, Remedy.RECONNECT, Remedy.REBOOT]
    ladder.after_reboot()
    assert set(islice(later, 6)) == {Remedy.RECONNECT}
