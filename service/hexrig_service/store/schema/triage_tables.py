"""The table of triages, each with its study."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Table, Text, false

from hexrig_service.store.schema.base import metadata

triages = Table(
    "triages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), nullable=False, index=True),
    Column("submitter", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("reason", Text),
    Column("budget_s", Double, nullable=False),
    Column("spent_s", Double, nullable=False, server_default="0"),
    # When a scheduler last saw it at work.
    Column("working_at", Double),
    # The experiments as they were planned. What became of each is read from its job.
    Column("experiments", Text, nullable=False),
    Column("study", Text, nullable=False),
    Column("study_state", Text, nullable=False),
    Column("lease_id", ForeignKey("leases.id")),
    Column("faults", Integer, nullable=False, server_default="0"),
    Column("check_job_id", ForeignKey("jobs.id")),
    Column("created_at", Double, nullable=False),
    Column("ended_at", Double),
    # The register has taken in what it found.
    Column("is_filed", Boolean, nullable=False, server_default=false()),
)
