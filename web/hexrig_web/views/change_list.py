"""Prepares a comparison's groups for a page, with both sides of the cells that they list."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel, Field

from hexrig.changes import ChangeKind
from hexrig.compare.change_rules import Pair
from hexrig.compare.standing import Standing
from hexrig.compare.summary import changed_cell
from hexrig.comparison import ChangeGroup, Comparison
from hexrig.errors import NotFoundError
from hexrig.reports.advice import WORSE_DRIFTS
from hexrig_web.rendering import link

PAGE_SIZE = 200
GROUPS_AT_ONCE = 40
LOSSES = (ChangeKind.REGRESSED, ChangeKind.CHANGED, ChangeKind.INCONCLUSIVE, ChangeKind.REMOVED)


class ChangesQuery(BaseModel):
    """Which part of a comparison a page lists: the cells of one cause, or else the causes."""

    change: ChangeKind | None = None
    cause: str = ""
    cursor: int = Field(0, ge=0)


class ChangeList(NamedTuple):
    """A comparison, with the results on both its sides and the counts of the kinds of change that occur."""

    comparison: Comparison
    groups: list[ChangeGroup]
    """Those that fail the gate, then the other losses, then the rest."""
    pairs: Sequence[Pair]
    sides: dict[int, Standing]
    """The base's and the candidate's results, by id."""
    counts: list[tuple[ChangeKind, int]]
    path: str
    """Of the page that lists it in full."""
    query: dict[str, str]

    @classmethod
    def of(cls, comparison: Comparison, pairs: Sequence[Pair], path: str, **query: str) -> "ChangeList":
        """Gathers what a page needs to list a comparison, from its summary and its pairs."""
        sides = {side.id: side for pair in pairs for side in (pair.base, pair.candidate) if side}
        kinds = sorted(ChangeKind, key=lambda kind: kind not in LOSSES)
        counts = [(kind, comparison.counts[kind]) for kind in kinds if comparison.counts.get(kind)]
        groups = sorted(comparison.groups, key=lambda group: (not group.failing_gate, not _is_loss(group)))
        return cls(comparison, groups, pairs, sides, counts, path, query)

    @property
    def paired(self) -> int:
        """Counts the cells that have a result on both sides."""
        comparison = self.comparison
        return sum(comparison.counts.values()) - comparison.only_in_base - comparison.only_in_candidate

    def address(self, group: ChangeGroup | None = None, cursor: int = 0) -> str:
        """Gives the address of the list of a group's cells, or of the list of causes."""
        return link(self.path, **self.query, change=group and group.change, cause=group and group.cause, cursor=cursor)

    def listing(self, query: ChangesQuery) -> dict[str, object]:
        """Gives the values for the page that lists one group's cells, or the causes from the cursor on."""
        values: dict[str, object] = {"changes": self, "cursor": query.cursor, "group": None, "size": GROUPS_AT_ONCE}
        if query.change is None:
            return values
        wanted = (query.change, query.cause or None)
        if (group := next((each for each in self.groups if (each.change, each.cause) == wanted), None)) is None:
            raise NotFoundError("no cell has changed in that way any more")
        # Of the cells that are the same for no cause, only the flaky ones are a group.
        is_plain = wanted == (ChangeKind.SAME, None)
        members = [pair for pair in self.pairs if (pair.change, pair.cause) == wanted and (pair.flaky or not is_plain)]
        cells = [changed_cell(pair) for pair in members[query.cursor : query.cursor + PAGE_SIZE]]
        return values | {"group": group, "cells": cells, "size": PAGE_SIZE}


def _is_loss(group: ChangeGroup) -> bool:
    return group.change in LOSSES or group.cause in WORSE_DRIFTS or bool(group.flaky)
