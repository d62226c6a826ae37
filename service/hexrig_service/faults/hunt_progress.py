"""What is stored of a hunt between the scheduler's rounds, and how it submits its jobs."""

from collections import Counter
from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from hexrig.hunt import HUNT_LABEL, HuntRequest
from hexrig.job import JobRequest, Purpose
from hexrig_service.queue.studies import PRIORITY as TRIAGE_PRIORITY
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.submit import submission

# Under a triage's and a sweep's, so that what is found is finished first.
PRIORITY = TRIAGE_PRIORITY - 10
# A drawn case takes a second or two.
TIMEOUT_S = 60


class Fate(StrEnum):
    """What became of a drawn case that gave an error or wrong numbers."""

    FILED = "filed"
    """It was confirmed and reduced."""
    MERGED = "merged"
    """It shows a fault that the register had."""
    DOUBTFUL = "doubtful"
    """Rounding, the quantizer or torch.export may explain it, or its triage did not confirm it."""
    ON_BOTH_SIDES = "on_both_sides"
    """The hunt is for what differs, and the other toolchain is not right either."""
    UNEXAMINED = "unexamined"
    """The budget ended first."""


class Suspect(BaseModel):
    """A failing result that has yet to be filed."""

    result: int
    key: str | None
    """Its fault's, once that is known. Of several ops, only a triage tells which is at fault."""
    families: list[str]
    """The ops whose built-in cases may show its fault too."""
    precision: str
    rank: float
    """The lowest is examined first."""
    good_toolchain: tuple[str, str] | None = None
    """The build and the SDK without the fault, in a hunt for what differs."""
    triage: int | None = None
    is_located: bool = False
    is_confirmed: bool = False


class Progress(BaseModel):
    """How far a hunt has come."""

    round_size: int
    rounds: int = 0
    """How many have been submitted."""
    open_rounds: list[str] = []
    """The jobs whose results have not been taken in, oldest first."""
    tried: int = 0
    fates: Counter[Fate] = Counter()
    suspects: list[Suspect] = []
    faults: list[int] = []
    built_in_job: str | None = None
    built_in_run: set[str] = set()
    """Each built-in case that it or an earlier job has run, as `PRECISION ID`."""
    triages_of_known: dict[int, int] = {}
    """For a fault that the register had without an owner, the triage that it started."""
    notes: list[str] = []


class StoredHunt:
    """A hunt's row, parsed, within the transaction that read it."""

    def __init__(self, tx: Transaction, row: AnyRow) -> None:
        self.tx = tx
        self.row = row
        self.request = HuntRequest.model_validate_json(row.request)
        self.progress = Progress.model_validate_json(row.progress)

    @property
    def jobs(self) -> list[str]:
        """Lists its own jobs that may not have ended."""
        return [*self.progress.open_rounds, *filter(None, [self.progress.built_in_job])]

    @property
    def triages(self) -> list[int]:
        """Lists its triages that may not have ended."""
        return [
            *(each.triage for each in self.progress.suspects if each.triage),
            *self.progress.triages_of_known.values(),
        ]


class Hunting(StoredHunt):
    """A hunt that is being moved on, for which it submits jobs."""

    def __init__(self, service: Service, tx: Transaction, row: AnyRow) -> None:
        super().__init__(tx, row)
        self.service = service

    def submit(self, cases: list[Any], precision: str, priority: int = PRIORITY) -> str:
        """Submits a job of the hunt's, and gives its id."""
        own = {"name": f"hunt {self.row.id}", "labels": {HUNT_LABEL: str(self.row.id)}, "priority": priority}
        fields = self.request.job_fields() | own | {"cases": cases, "precisions": [precision], "timeout_s": TIMEOUT_S}
        request = JobRequest.model_validate(fields)
        return submission.submit_in(self.tx, self.service, request, self.row.submitter, Purpose.HUNT).public_id
