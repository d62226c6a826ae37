"""Adds to each result's narrow row what a comparison needs across an upgrade, and the figure that failed."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

# Quotes in a user's text are escaped, so only the field itself matches.
FIRST_RULES = """
    UPDATE outcomes SET rules_version = 1
    WHERE result_id IN (SELECT id FROM cells WHERE judgement LIKE :pattern)
"""


def upgrade() -> None:
    """Adds the columns. Release 0.1.0 judged by version 2 of the rules, and a few results may be older."""
    op.add_column("outcomes", sa.Column("rules_version", sa.Integer(), nullable=False, server_default="2"))
    op.add_column("outcomes", sa.Column("former_signature", sa.Text()))
    op.add_column("outcomes", sa.Column("kept_traits", sa.Text()))
    op.add_column("outcomes", sa.Column("failed_float_db", sa.Double()))
    op.execute(sa.text(FIRST_RULES).bindparams(pattern='%"rules_version":1,%'))
