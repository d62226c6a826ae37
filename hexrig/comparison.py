"""The types of a comparison's summary: counts, and one entry for each cause. `compare.summary` fills them."""

from hexrig.cell import CellMention
from hexrig.changes import ChangeKind
from hexrig.known_issue import StoredIssue
from hexrig.record import Record


class ChangedCell(CellMention):
    """A cell that a group of changes lists."""

    base: int | None
    """The result's id."""
    candidate: int | None
    flaky: bool


class ChangeGroup(Record):
    """The cells that changed in one way for one cause."""

    change: ChangeKind
    cause: str | None
    reason: str
    """In the words of its first cell."""
    count: int
    failing_gate: int
    flaky: int
    known_issues: list[StoredIssue]
    resolves: list[StoredIssue]
    cases: list[str]
    socs: list[str]
    cells: list[ChangedCell]
    """The first few."""


class Comparison(Record):
    """The summary of a comparison between two selectors."""

    base: str
    candidate: str
    counts: dict[ChangeKind, int]
    only_in_base: int
    """With `only_in_candidate`, it counts inconclusive cells too."""
    only_in_candidate: int
    failing_gate: int
    known: int
    flaky: int
    groups: list[ChangeGroup]
    """Worst first. Cells that stayed the same are here only with a note, or if they are flaky."""
