"""The tables of jobs, with their labels, their idempotency keys and their submitters' turns."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, false

from hexrig.job import JobState, Purpose
from hexrig_service.store.schema.base import EnumText, metadata
from hexrig_service.store.states import Deletion

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("public_id", Text, nullable=False, unique=True),
    Column("name", Text),
    Column("submitter", Text, nullable=False),
    Column("state", EnumText(JobState), nullable=False, index=True),
    Column("reason", Text),
    # The request as resolved, without its cases.
    Column("plan", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("toolchains_ready", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("served_at", Double, nullable=False, server_default="0"),
    Column("unserved_since", Double),
    Column("ended_at", Double),
    Column("concurrency_group", Text),
    # For a follow-up: the job that it serves, and how.
    Column("parent_id", Integer, index=True),
    Column("purpose", EnumText(Purpose)),
    # Its own cells all have verdicts, and `follow_ups` decides when it ends.
    Column("is_judged", Boolean, nullable=False, server_default=false()),
    Column("cancelled_by", Text),
    # For a rerun: the job whose cells it runs again.
    Column("original_id", Integer, index=True),
    # The row of a deleted job stays, so that its id is never another's.
    Column("deletion", EnumText(Deletion), index=True),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("submitter", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("request_digest", Text, nullable=False),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
)

labels = Table(
    "labels",
    metadata,
    Column("job_id", ForeignKey("jobs.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index(None, "key", "value"),
)

# How many of a job's cells have each verdict, on each path. What is not known is empty.
job_tallies = Table(
    "job_tallies",
    metadata,
    Column("job_id", ForeignKey("jobs.id"), primary_key=True),
    Column("verdict", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("reason", Text, primary_key=True),
    Column("cells", Integer, nullable=False),
)

# Each submitter's latest lease from each queue.
turns = Table(
    "turns",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("submitter", Text, primary_key=True),
    Column("lease_id", Integer, nullable=False),
)
