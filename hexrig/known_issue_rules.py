"""Keeps the paths that release 0.1.0 gave to two types of `hexrig.known_issue`."""

from hexrig.known_issue import CellRef, IssueStatus

__all__ = ["CellRef", "IssueStatus"]
