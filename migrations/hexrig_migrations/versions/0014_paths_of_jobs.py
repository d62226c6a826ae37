"""Adds the count of the paths that a job's cells took, and why a toolchain may not take the fast one."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

NO_CANARY = "Its proof did not compare the two paths; `hexrig toolchain add` proves it again."


def upgrade() -> None:
    """Creates the table. Of the proven builds, only the one that had the fast path keeps it."""
    op.create_table(
        "job_paths",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("cells", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_job_paths_job_id")),
        sa.PrimaryKeyConstraint("job_id", "path", "reason", name=op.f("pk_job_paths")),
    )
    op.add_column("toolchains", sa.Column("why_plain", sa.Text()))
    others = sa.text("UPDATE toolchains SET why_plain = :why WHERE state = 'ready' AND build <> '1.6.0'")
    op.execute(others.bindparams(why=NO_CANARY))
