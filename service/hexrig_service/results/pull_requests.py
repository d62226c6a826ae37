"""Tells a pull request's job from one of the main branch, so that its results do not take the place of main's."""

import json
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from hexrig.compare.selector import parse_selector
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import jobs, labels

MAIN_BRANCHES = ("main", "master")
PULL_REQUEST_LABELS = ("pr", "pull_request")

# A follow-up counts as the job that it serves.
_own = jobs.alias("own")
_JOB = (
    select(jobs.c.plan, labels.c.key, labels.c.value)
    .select_from(_own.join(jobs, jobs.c.id == func.coalesce(_own.c.parent_id, _own.c.id)).outerjoin(labels))
    .where(_own.c.id == bindparam("job"))
)


class Lineage(NamedTuple):
    """Where a job's code comes from, as its labels and its baseline tell."""

    branch: str | None
    is_pull_request: bool

    @classmethod
    def of(cls, own: dict[str, str], baseline: str | None) -> "Lineage":
        """Reads a job's labels. A baseline with a label that the job lacks is that of another line of work."""
        branch, wanted = own.get("branch"), parse_selector(baseline).labels if baseline else {}
        is_gated_on_others = branch not in MAIN_BRANCHES and not wanted.items() <= own.items()
        return cls(branch, is_gated_on_others or any(key in own for key in PULL_REQUEST_LABELS))

    def yields_to(self, other: "Lineage") -> bool:
        """Tells whether its results leave those of the other job in place."""
        is_side_branch = other.branch in MAIN_BRANCHES and self.branch not in (None, *MAIN_BRANCHES)
        return not other.is_pull_request and (self.is_pull_request or is_side_branch)


def lineage_of(tx: Transaction, job_id: int) -> Lineage:
    """Reads a job's lineage."""
    rows = tx.all(_JOB, {"job": job_id})
    return Lineage.of({row.key: row.value.strip() for row in rows if row.key}, json.loads(rows[0].plan).get("baseline"))
