"""The types that say how a cell differs between a base and a candidate. `compare.change_rules` decides that."""

from hexrig.known_issue import StoredIssue
from hexrig.record import OpenEnum, Record
from hexrig.result import Result


class ChangeKind(OpenEnum):
    """How a cell's result differs from its base's. The worst comes first."""

    REGRESSED = "regressed"
    CHANGED = "changed"
    FIXED = "fixed"
    DRIFTED = "drifted"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    REMOVED = "removed"
    SAME = "same"


class Change(Record):
    """One cell's results on both sides of a comparison, how they differ, and whether that fails the gate."""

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
