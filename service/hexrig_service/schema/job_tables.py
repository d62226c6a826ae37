"""Jobs, and whose turn it is."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from hexrig_service.schema.base import metadata

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("public_id", Text, nullable=False, unique=True),
    Column("name", Text),
    Column("submitter", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("reason", Text),
    # The request as resolved, without its cases.
    Column("plan", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("toolchains_ready", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("served_at", Double, nullable=False, server_default="0"),
    Column("unserved_since", Double),
    Column("ended_at", Double),
)

labels = Table(
    "labels",
    metadata,
    Column("job_id", ForeignKey("jobs.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index(None, "key", "value"),
)

# Each submitter's latest lease from each queue.
turns = Table(
    "turns",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("submitter", Text, primary_key=True),
    Column("lease_id", Integer, nullable=False),
)
