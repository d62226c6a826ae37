"""Adds the SQNR against float to each result's narrow row."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    """Adds the column. It stays empty for earlier results, so that their reports read as they did."""
    op.add_column("outcomes", sa.Column("sqnr_float_db", sa.Double()))
