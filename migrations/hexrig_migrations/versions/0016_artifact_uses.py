"""Adds the table of artifacts' last uses."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    """Adds the table, empty: an artifact without a row goes by its file's time, which was its last use until now."""
    op.create_table(
        "artifact_uses",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("used_at", sa.Double(), nullable=False),
        sa.Column("marked_at", sa.Double()),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_artifact_uses")),
    )
