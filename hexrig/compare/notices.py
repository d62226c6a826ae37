"""Gathers the notices of many results, such as their adjustments, so that each is told once."""

from collections import defaultdict
from collections.abc import Iterable

NAMED_CASES = 3


def told_once(cases: Iterable[tuple[str, Iterable[str]]]) -> list[str]:
    """Takes each result's case and notices, and gives a line for each notice, after the cases that it concerns."""
    concerned = defaultdict(list)
    for case, notices in cases:
        for notice in notices:
            concerned[notice].append(case)
    return [f"{names_in_brief(names)}: {notice}" for notice, names in concerned.items()]


def names_in_brief(names: Iterable[str]) -> str:
    """Lists the first few different names, and counts the rest."""
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - NAMED_CASES:,} more" if len(distinct) > NAMED_CASES else ""
    return ", ".join(distinct[:NAMED_CASES]) + rest
