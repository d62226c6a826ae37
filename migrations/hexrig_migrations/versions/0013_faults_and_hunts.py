"""Adds the register of faults, and hunts."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def _refers(table: str, column: str, to: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{to}.id"], name=op.f(f"fk_{table}_{column}"))


def upgrade() -> None:
    """Creates the tables. Earlier failures and triages enter the register when it is first read."""
    op.create_table(
        "hunts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("submitter", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("spent_s", sa.Double(), server_default="0", nullable=False),
        sa.Column("working_at", sa.Double()),
        sa.Column("progress", sa.Text(), nullable=False),
        sa.Column("steering", sa.Text(), nullable=False),
        sa.Column("draw", sa.Text()),
        sa.Column("drawn", sa.Text()),
        sa.Column("lease_id", sa.Integer()),
        sa.Column("failed_draws", sa.Integer(), server_default="0", nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        _refers("hunts", "lease_id", "leases"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_hunts")),
    )
    op.create_index("ix_hunts_state", "hunts", ["state"])
    op.create_table(
        "faults",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("cell_id", sa.Integer(), nullable=False),
        sa.Column("triage_id", sa.Integer()),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("hunt_id", sa.Integer()),
        sa.Column("created_at", sa.Double(), nullable=False),
        _refers("faults", "cell_id", "cells"),
        _refers("faults", "triage_id", "triages"),
        _refers("faults", "hunt_id", "hunts"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_faults")),
        sa.UniqueConstraint("key", name=op.f("uq_faults_key")),
    )
    op.create_table(
        "symptoms",
        sa.Column("case_digest", sa.Text(), nullable=False),
        sa.Column("recipe", sa.Text(), nullable=False),
        sa.Column("signature", sa.Text(), nullable=False),
        sa.Column("fault_id", sa.Integer(), nullable=False),
        sa.Column("own_key", sa.Text(), nullable=False),
        sa.Column("triage_id", sa.Integer()),
        sa.Column("is_model", sa.Boolean(), nullable=False),
        _refers("symptoms", "fault_id", "faults"),
        _refers("symptoms", "triage_id", "triages"),
        sa.PrimaryKeyConstraint("case_digest", "recipe", "signature", name=op.f("pk_symptoms")),
    )
    op.create_index("ix_symptoms_fault_id", "symptoms", ["fault_id"])
    op.add_column("triages", sa.Column("is_filed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index(
        "ix_outcomes_current",
        "outcomes",
        ["case_digest"],
        postgresql_where=sa.text("is_standing OR is_experiment"),
        sqlite_where=sa.text("is_standing = 1 OR is_experiment = 1"),
    )
