"""The tables of the work that gives cells their verdicts: leases, steps, attempts, observations and incidents."""

from sqlalchemy import Column, Double, ForeignKey, Index, Integer, Table, Text

from hexrig.observation import Executor
from hexrig_service.store.schema.base import EnumText, metadata
from hexrig_service.store.states import LeaseKind, LeaseState

leases = Table(
    "leases",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("token", Text, nullable=False),
    Column("kind", EnumText(LeaseKind), nullable=False, server_default=LeaseKind.UNRECORDED.value),
    Column("holder", Text, nullable=False),
    Column("executor", EnumText(Executor), nullable=False),
    Column("serial", Text),
    Column("state", EnumText(LeaseState), nullable=False, index=True),
    Column("job_id", ForeignKey("jobs.id"), index=True),
    Column("progress", Text),
    # For a phone's check, until it is reported.
    Column("open_check", Text),
    Column("started_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
)

observations = Table(
    "observations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("reuse_key", Text, index=True),
    Column("facts", Text, nullable=False),
)

steps = Table(
    "steps",
    metadata,
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
    Column("queue", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("faults", Integer, nullable=False, server_default="0"),
    Column("lease_id", ForeignKey("leases.id"), index=True),
    Column("reuse_key", Text),
    Column("observation_id", ForeignKey("observations.id"), index=True),
    Index(None, "job_id", "state", "queue", "cell_id"),
)

# What was reported of a step that waits for the scheduler to judge it.
unjudged_runs = Table(
    "unjudged_runs",
    metadata,
    Column("cell_id", ForeignKey("cells.id"), primary_key=True, autoincrement=False),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
    Column("lease_id", ForeignKey("leases.id"), nullable=False),
    Column("kind", Text, nullable=False),
    # The observation, or else the id of the stored one that is reused.
    Column("facts", Text),
    Column("reused_id", ForeignKey("observations.id")),
    Column("tries", Integer, nullable=False, server_default="0"),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("lease_id", ForeignKey("leases.id"), nullable=False, index=True),
    Column("executor", Text, nullable=False),
    Column("serial", Text),
    Column("outcome", Text, nullable=False),
    Column("fault", Text),
    Column("observation_id", ForeignKey("observations.id"), index=True),
    Column("ended_at", Double, nullable=False),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), nullable=False, index=True),
    Column("lease_id", ForeignKey("leases.id"), nullable=False),
    Column("serial", ForeignKey("phones.serial"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    # What the run comes to if the phone proves sound.
    Column("judgement", Text, nullable=False),
    Column("opened_at", Double, nullable=False),
)
