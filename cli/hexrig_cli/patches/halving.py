"""Halves a row of commits until it has the first bad one, or as near as the commits without an answer allow."""

from collections.abc import Callable


def suspects(count: int, is_bad: Callable[[int], bool | None]) -> range:
    """Gives the places at which the fault may have begun, in a row whose first is good and whose last is bad.

    `is_bad` gives None for a commit that can't tell.
    """
    good, bad, skipped = 0, count - 1, set()
    while untried := [place for place in range(good + 1, bad) if place not in skipped]:
        place = min(untried, key=lambda each: abs(2 * each - good - bad))
        match is_bad(place):
            case None:
                skipped.add(place)
            case True:
                bad = place
            case False:
                good = place
    return range(good + 1, bad + 1)
