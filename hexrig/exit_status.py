"""The command's exit status, which is also the CI gate."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Protocol

from hexrig.changes import ChangeKind
from hexrig.result import Verdict


class ExitStatus(IntEnum):
    """How a command ends: all is well, a cell failed, the input was bad, or the lab failed."""

    OK = 0
    FAILURE = 1
    BAD_INPUT = 2
    LAB_FAILED = 3


_BY_URGENCY = (ExitStatus.OK, ExitStatus.LAB_FAILED, ExitStatus.FAILURE, ExitStatus.BAD_INPUT)


class Judged(Protocol):
    """A result, in full or in brief."""

    @property
    def verdict(self) -> Verdict:
        """Its verdict."""


class Changed(Protocol):
    """How a cell has changed, in full or in brief."""

    @property
    def change(self) -> ChangeKind:
        """The kind of change."""

    @property
    def fails_gate(self) -> bool:
        """Whether it fails the gate."""

    @property
    def candidate(self) -> Judged | None:
        """The cell's result after the change."""


def worst(statuses: Iterable[ExitStatus]) -> ExitStatus:
    """Picks the most urgent status: bad input, then a failure, then a fault of the lab."""
    return max(statuses, key=_BY_URGENCY.index, default=ExitStatus.OK)


def status_of_change(change: Changed) -> ExitStatus:
    """Gives the exit status that one cell's change calls for."""
    if change.change is not ChangeKind.INCONCLUSIVE:
        return ExitStatus.FAILURE if change.fails_gate else ExitStatus.OK
    is_invalid = change.candidate is not None and change.candidate.verdict is Verdict.INVALID
    return ExitStatus.BAD_INPUT if is_invalid else ExitStatus.LAB_FAILED
