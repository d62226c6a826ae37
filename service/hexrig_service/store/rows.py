"""The rows of jobs, steps and leases as typed tuples, and the columns of a cell's key."""

from typing import Any, Literal, NamedTuple

from sqlalchemy import Column, Table

from hexrig.cell import CellKey
from hexrig.job import JobState, Purpose
from hexrig.observation import Executor
from hexrig_service.store.schema import batches, cases, cells
from hexrig_service.store.states import Deletion, LeaseKind, LeaseState

StepKind = Literal["compile", "execute", "score"]

_OUTSIDE_CELLS = {"case": cases.c.name, "recipe": batches.c.recipe, "build": batches.c.build}
KEY_COLUMNS = {name: (dict(cells.c.items()) | _OUTSIDE_CELLS)[name] for name in CellKey._fields}
"""The column for each field of `CellKey`, in a query that joins `cells`, `batches` and `cases`."""
LABELLED_KEY = [column.label(name) for name, column in KEY_COLUMNS.items()]
"""The same under the fields' names, so that `CellKey.of` takes the row."""


class JobRow(NamedTuple):
    """A row of the table `jobs`."""

    id: int
    public_id: str
    name: str | None
    submitter: str
    state: JobState
    reason: str | None
    plan: str
    priority: int
    toolchains_ready: bool
    created_at: float
    unserved_since: float | None
    ended_at: float | None
    concurrency_group: str | None
    parent_id: int | None
    purpose: Purpose | None
    cancelled_by: str | None
    deletion: Deletion | None


class StepRow(NamedTuple):
    """A row of the table `steps`."""

    cell_id: int
    kind: StepKind
    job_id: int
    faults: int
    reuse_key: str | None
    observation_id: int | None


class LeaseRow(NamedTuple):
    """A row of the table `leases`."""

    id: int
    token: str
    kind: LeaseKind
    holder: str
    executor: Executor
    serial: str | None
    state: LeaseState
    job_id: int | None
    open_check: str | None
    started_at: float

    @property
    def phone(self) -> str:
        """Gives the serial of a lease that is known to be a phone's."""
        assert self.serial
        return self.serial


def columns_of(kind: type[JobRow | StepRow | LeaseRow], table: Table) -> list[Column[Any]]:
    """Gives the columns to select for rows of this kind, in the order of its fields."""
    return [table.c[name] for name in kind._fields]
