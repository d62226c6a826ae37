"""Lengths of time in seconds, and how people type them."""

import re

from hexrig.errors import InputError

DAY_S = 86_400
SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3600, "d": DAY_S}


def seconds_in(duration: str, option: str, bare_unit: str = "") -> float:
    """Converts a duration such as `90m` or `2h` to seconds. An error names `option`.

    A number alone is refused, unless `bare_unit` says what it counts.
    """
    duration = duration.strip()
    spelled = duration.lower() + bare_unit * duration[-1:].isdigit()
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", spelled)):
        raise InputError(f"{duration!r} is no duration such as 90m, 2h or 1d", option)
    return float(match[1]) * SECONDS_BY_UNIT[match[2]]


def in_minutes(seconds: float) -> str:
    """Spells a time as a stopwatch shows it, such as `0:07` or `72:30`."""
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"
