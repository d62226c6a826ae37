"""Adds the kinds of leases, and the abilities that cases and recipes need."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

ROWS_AT_ONCE = 200

# What a worker's lease without a job was for shows only while it is held.
KINDS = """
    UPDATE leases SET kind = CASE
        WHEN job_id IS NOT NULL THEN 'steps'
        WHEN serial IS NOT NULL THEN 'check'
        WHEN state <> 'held' THEN 'unrecorded'
        WHEN id IN (SELECT lease_id FROM triages) THEN 'study'
        WHEN id IN (SELECT lease_id FROM known_good) THEN 'known_good'
        ELSE 'proof'
    END
"""


def upgrade() -> None:
    """Adds the columns, and fills them for the rows that are there."""
    op.add_column("leases", sa.Column("kind", sa.Text(), nullable=False, server_default="unrecorded"))
    op.execute(KINDS)
    for table in ("cases", "recipes"):
        op.add_column(table, sa.Column("needs", sa.Text(), nullable=False, server_default=""))
    # A built-in case file counts as a user's here, until a job names it again.
    connection, every_case = op.get_bind(), sa.text("SELECT id, definition FROM cases")
    with connection.execute(every_case, execution_options={"yield_per": ROWS_AT_ONCE}) as cases:
        with_code = [{"case": case.id} for case in cases if "op" not in json.loads(case.definition)]
    if with_code:
        connection.execute(sa.text("UPDATE cases SET needs = ' users_code ' WHERE id = :case"), with_code)
