"""A fault in the register: one cause, however many cells show it."""

from datetime import datetime

from pydantic import Field

from hexrig.findings import Culprit
from hexrig.job import Text
from hexrig.known_issue import StoredIssue
from hexrig.observation import Executor
from hexrig.record import Record, UserRecord
from hexrig.result import Verdict

CASE_PREFIX = "fault/"
"""With a fault's id after it, this names the fault's smallest case in a job."""
FOUND_SUITE = "suite:faults"
"""The smallest cases of the faults that hunts have found, and no built-in case shows."""


class RegisteredFault(Record):
    """One cause of failures, with whose it is, where it shows, and its smallest case."""

    id: int
    verdict: Verdict
    summary: str
    ops: tuple[str, ...]
    """The op at fault where that is known, and then the others of its smallest case."""
    conditions: tuple[str, ...]
    """The calls of its smallest case, with their shapes and arguments."""
    owner: Culprit
    owner_summary: str
    new: bool
    """No built-in case has shown it."""
    source: str | None
    """Its smallest case, as a case file. None for an upload, and for a case that needs files of its own."""
    result: int
    """A failing run of its smallest case."""
    triage: int | None
    hunt: int | None
    """The hunt that found it first."""
    cells: int
    """How many cells show it at their latest run."""
    cases: tuple[str, ...]
    """The first few that show it."""
    models: tuple[str, ...]
    """Those cases that are whole models."""
    recipes: tuple[str, ...]
    socs: tuple[str, ...]
    builds: tuple[str, ...]
    executors: tuple[Executor, ...]
    sdks: tuple[str, ...]
    good_sdks: tuple[str, ...]
    """With these, one of its cases is right, and none has shown it."""
    first_bad_sdk: str | None
    """The oldest SDK that shows it, if an older one is good."""
    first_good_sdk: str | None
    """The oldest good SDK after all that show it."""
    known_issue: StoredIssue | None
    found_at: datetime

    @property
    def case(self) -> str:
        """Gives the id under which a job runs its smallest case."""
        return f"{CASE_PREFIX}{self.id}"

    @property
    def sdk_range(self) -> str:
        """Spells its SDKs, such as `2.47.0; fixed in 2.48.40`."""
        since = self.first_bad_sdk and f"new in {self.first_bad_sdk}"
        return "; ".join(
            filter(None, [", ".join(self.sdks), since, self.first_good_sdk and f"fixed in {self.first_good_sdk}"])
        )


class FaultFilter(UserRecord):
    """Which faults to list. A fault must meet all that is given."""

    sdk: Text | None = Field(None, description="It shows with this SDK.")
    owner: Culprit | None = None
    verdict: Verdict | None = None
    new: bool = Field(False, description="No built-in case has shown it.")
