"""Marks the results that leave their cell's standing in place, and the standings that they have passed."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    """Adds the columns. Earlier results keep their standings."""
    op.add_column("outcomes", sa.Column("is_aside", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("outcomes", sa.Column("is_overtaken", sa.Boolean(), nullable=False, server_default=sa.false()))
