"""Adds idempotency keys, concurrency groups and follow-up jobs."""

from alembic import op
from sqlalchemy import Boolean, Column, ForeignKey, Integer, Text, false

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Adds the columns to `jobs`, and creates the table of keys."""
    op.add_column("jobs", Column("concurrency_group", Text))
    op.add_column("jobs", Column("parent_id", Integer))
    op.add_column("jobs", Column("purpose", Text))
    op.add_column("jobs", Column("is_judged", Boolean, nullable=False, server_default=false()))
    op.create_index("ix_jobs_parent_id", "jobs", ["parent_id"])
    op.create_table(
        "idempotency_keys",
        Column("submitter", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("request_digest", Text, nullable=False),
        Column("job_id", Integer, ForeignKey("jobs.id", name="fk_idempotency_keys_job_id"), nullable=False),
    )
