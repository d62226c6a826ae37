"""Works out when a cron expression fires in a time zone. Times are seconds since 1970.

A fixed time of day fires once on every day: when the clock skips it, at the end of the gap, and when the clock
repeats it, the first time. An expression whose minute or hour starts with `*` follows the time that has passed.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from itertools import takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from hexrig.errors import InputError, unknown_value

SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
FORM = "minute, hour, day of month, month and day of week, as in '30 2 * * *'"


def parse_cron(text: str) -> str:
    """Checks a cron expression, and gives it as five fields. One that never fires is refused."""
    fields = SHORTHANDS.get(text.strip().lower(), text).split()
    # cronsim also takes a field of seconds, but then ignores daylight saving.
    if len(fields) != 5:
        raise InputError(f"{text!r} must have five fields: {FORM}")
    cron = " ".join(fields)
    try:
        next(CronSim(cron, datetime(2000, 1, 1)))
    except (CronSimError, ValueError) as error:
        raise InputError(f"{text!r}: {str(error).lower()}; the fields are {FORM}") from error
    except StopIteration:
        raise InputError(f"{text!r} never fires") from None
    return cron


@cache
def _zones() -> dict[str, str]:
    # `localtime` is whatever each host is set to.
    return {name.casefold(): name for name in sorted(available_timezones() - {"localtime"})}


def parse_timezone(text: str) -> str:
    """Gives a typed time zone by its proper name, or refuses an unknown one."""
    if name := _zones().get(text.strip().replace(" ", "_").casefold()):
        return name
    raise InputError(f"{unknown_value('time zone', text, _zones().values())}; a zone is named as in Europe/Berlin")


def times_after(cron: str, timezone: str, moment: float) -> Iterator[float]:
    """Yields the times at which an expression fires after `moment`."""
    # Within the second pass of a repeated hour, cronsim gives times of the first.
    times = CronSim(cron, datetime.fromtimestamp(moment, ZoneInfo(timezone)))
    return (seconds for time in times if (seconds := time.timestamp()) > moment)


def latest_due(cron: str, timezone: str, first_due: float, now: float) -> float:
    """Gives the last time at which an expression fires from `first_due` up to `now`."""
    # cronsim is asked forwards only, so that a time means one moment however it is reached.
    span_s = 60.0
    while True:
        start = max(first_due, now - span_s)
        passed = list(takewhile(lambda time: time <= now, times_after(cron, timezone, start)))
        if passed or start == first_due:
            return passed[-1] if passed else first_due
        span_s *= 8
