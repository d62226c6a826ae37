"""A comparison's groups, with both sides of the cells that they list."""

from collections.abc import Sequence
from typing import NamedTuple

from hexrig.changes import ChangeKind
from hexrig.compare.change_rules import Pair
from hexrig.compare.standing import Standing
from hexrig.comparison import Comparison


class ChangeList(NamedTuple):
    comparison: Comparison
    sides: dict[int, Standing]
    """By the result's id."""
    counts: list[tuple[ChangeKind, int]]


def change_list(comparison: Comparison, pairs: Sequence[Pair]) -> ChangeList:
    sides = {side.id: side for pair in pairs for side in (pair.base, pair.candidate) if side}
    counts = [(kind, comparison.counts[kind]) for kind in ChangeKind if comparison.counts.get(kind)]
    return ChangeList(comparison, sides, counts)
