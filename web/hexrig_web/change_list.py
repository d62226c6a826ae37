"""A comparison's groups, with both sides of the cells that they list."""

from collections.abc import Sequence
from typing import NamedTuple

from hexrig.changes import ChangeKind, Pair
from hexrig.comparison import Comparison
from hexrig.standing import Standing


class ChangeList(NamedTuple):
    comparison: Comparison
    sides: dict[int, Standing]
    """By the result's id."""
    counts: list[tuple[ChangeKind, int]]


def change_list(comparison: Comparison, pairs: Sequence[Pair]) -> ChangeList:
    sides = {side.id: side for pair in pairs for side in (pair.base, pair.candidate) if side}
    counts = [(kind, comparison.counts[kind]) for kind in ChangeKind if comparison.counts.get(kind)]
    return ChangeList(comparison, sides, counts)
