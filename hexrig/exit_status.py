"""The command's exit status, which is also the CI gate."""

from collections.abc import Iterable
from enum import IntEnum

from hexrig.changes import Change, ChangeKind
from hexrig.result import Verdict


class ExitStatus(IntEnum):
    """How a command ends: all is well, a cell failed, the input was bad, or the lab failed."""

    OK = 0
    FAILURE = 1
    BAD_INPUT = 2
    LAB_FAILED = 3


_BY_URGENCY = (ExitStatus.OK, ExitStatus.LAB_FAILED, ExitStatus.FAILURE, ExitStatus.BAD_INPUT)


def worst(statuses: Iterable[ExitStatus]) -> ExitStatus:
    """Picks the most urgent status: bad input, then a failure, then a fault of the lab."""
    return max(statuses, key=_BY_URGENCY.index, default=ExitStatus.OK)


def status_of_change(change: Change) -> ExitStatus:
    """Gives the exit status that one cell's change calls for."""
    if change.change is not ChangeKind.INCONCLUSIVE:
        return ExitStatus.FAILURE if change.fails_gate else ExitStatus.OK
    is_invalid = change.candidate is not None and change.candidate.verdict is Verdict.INVALID
    return ExitStatus.BAD_INPUT if is_invalid else ExitStatus.LAB_FAILED
