"""Groups cells by their cause, so that a report tells of one fault once, however many cells show it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

Cause = TypeVar("Cause", bound=Hashable)
Cell = TypeVar("Cell")


@dataclass(frozen=True)
class Group(Generic[Cause, Cell]):
    """The cells that have one cause, in the order in which they came."""

    cause: Cause
    count: int
    cells: list[Cell]
    """All of them, or the first few where the grouping has a limit."""

    @property
    def example(self) -> Cell:
        """Gives the first cell, whose words stand for the group."""
        return self.cells[0]


class Grouping(Generic[Cause, Cell]):
    """Collects cells one by one. Beyond `limit` cells of a cause it only counts them, which bounds its memory."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._cells: defaultdict[Cause, list[Cell]] = defaultdict(list)
        self._left_out: Counter[Cause] = Counter()

    def add(self, cause: Cause, cell: Cell) -> None:
        """Puts a cell into the group of its cause."""
        cells = self._cells[cause]
        if len(cells) == self._limit:
            self._left_out[cause] += 1
        else:
            cells.append(cell)

    def groups(self) -> list[Group[Cause, Cell]]:
        """Gives the groups in the order in which their causes first came."""
        return [Group(cause, len(cells) + self._left_out[cause], cells) for cause, cells in self._cells.items()]


def by_cause(cells: Iterable[tuple[Cause, Cell]], limit: int | None = None) -> list[Group[Cause, Cell]]:
    """Groups cells that are each given with their cause."""
    grouping: Grouping[Cause, Cell] = Grouping(limit)
    for cause, cell in cells:
        grouping.add(cause, cell)
    return grouping.groups()
