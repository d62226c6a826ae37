"""Prepares a comparison's groups for a page, with both sides of the cells that they list."""

from collections.abc import Sequence
from typing import NamedTuple

from hexrig.changes import ChangeKind
from hexrig.compare.change_rules import Pair
from hexrig.compare.standing import Standing
from hexrig.comparison import Comparison


class ChangeList(NamedTuple):
    """A comparison, with the results on both its sides and the counts of the kinds of change that occur."""

    comparison: Comparison
    sides: dict[int, Standing]
    """The base's and the candidate's results, by id."""
    counts: list[tuple[ChangeKind, int]]


def change_list(comparison: Comparison, pairs: Sequence[Pair]) -> ChangeList:
    """Gathers what a page needs to list a comparison, from its summary and its pairs."""
    sides = {side.id: side for pair in pairs for side in (pair.base, pair.candidate) if side}
    counts = [(kind, comparison.counts[kind]) for kind in ChangeKind if comparison.counts.get(kind)]
    return ChangeList(comparison, sides, counts)
