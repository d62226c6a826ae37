"""The tables of the register's faults, and of hunts."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Table, Text

from hexrig_service.store.schema.base import metadata

hunts = Table(
    "hunts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submitter", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("reason", Text),
    Column("request", Text, nullable=False),
    Column("spent_s", Double, nullable=False, server_default="0"),
    # When a scheduler last saw it at work.
    Column("working_at", Double),
    Column("progress", Text, nullable=False),
    Column("steering", Text, nullable=False),
    # What a worker is to draw, until it has; and then what it drew, until that is submitted.
    Column("draw", Text),
    Column("drawn", Text),
    Column("lease_id", ForeignKey("leases.id")),
    Column("failed_draws", Integer, nullable=False, server_default="0"),
    Column("created_at", Double, nullable=False),
    Column("ended_at", Double),
)

faults = Table(
    "faults",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    # A failing run of its smallest case, and what that and its triage say of it.
    Column("cell_id", ForeignKey("cells.id"), nullable=False),
    Column("triage_id", ForeignKey("triages.id")),
    Column("description", Text, nullable=False),
    Column("hunt_id", ForeignKey("hunts.id")),
    Column("created_at", Double, nullable=False),
)

# Every result of this case and recipe that has this signature shows this fault.
symptoms = Table(
    "symptoms",
    metadata,
    Column("case_digest", Text, primary_key=True),
    Column("recipe", Text, primary_key=True),
    Column("signature", Text, primary_key=True),
    Column("fault_id", ForeignKey("faults.id"), nullable=False, index=True),
    # The key that it has without a triage.
    Column("own_key", Text, nullable=False),
    Column("triage_id", ForeignKey("triages.id")),
    Column("is_model", Boolean, nullable=False),
)
