"""What changed between two results of a cell, and whether that fails the gate."""

from hexrig.known_issue import StoredIssue
from hexrig.record import OpenEnum, Record
from hexrig.result import Result


class ChangeKind(OpenEnum):
    REGRESSED = "regressed"
    CHANGED = "changed"
    FIXED = "fixed"
    DRIFTED = "drifted"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    REMOVED = "removed"
    SAME = "same"


class Change(Record):
    case: str
    precision: str
    recipe: str
    soc: str
    change: ChangeKind
    reason: str | None
    fails_gate: bool
    cause: str | None = None
    """The same for one cause in any cell."""
    notes: tuple[str, ...] = ()
    """What else differs."""
    flaky: bool = False
    known_issue: StoredIssue | None = None
    """The one that keeps it out of the gate."""
    resolves: StoredIssue | None = None
    """The one that covered the base's failure, where the candidate passes."""
    base: Result | None
    candidate: Result | None
