"""Adds the memory that a case needs of a worker."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    """Adds the column. An earlier case gets its figure when it is next submitted."""
    op.add_column("cases", sa.Column("memory_mb", sa.Integer(), nullable=False, server_default="0"))
    op.create_index("ix_cases_memory_mb", "cases", ["memory_mb"])
