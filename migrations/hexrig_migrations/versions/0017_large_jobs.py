"""Adds each job's counts by verdict, the runs that wait to be judged, and what deleting a job needs."""

import json
from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

# Without these, deleting a row would read the whole of each table that may refer to it.
INDEXED = (
    ("jobs", "deletion"),
    ("leases", "job_id"),
    ("steps", "observation_id"),
    ("attempts", "lease_id"),
    ("attempts", "observation_id"),
    ("cells", "batch_id"),
)
COUNT_VERDICTS = """
INSERT INTO job_tallies SELECT job_id, verdict, '', '', COUNT(*) FROM cells
WHERE verdict IS NOT NULL AND job_id NOT IN (SELECT job_id FROM job_paths) GROUP BY job_id, verdict
"""


def upgrade() -> None:
    """Creates the tables and indexes. The counts by path become counts by verdict and path."""
    tallies = op.create_table(
        "job_tallies",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("cells", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_job_tallies_job_id")),
        sa.PrimaryKeyConstraint("job_id", "verdict", "path", "reason", name=op.f("pk_job_tallies")),
    )
    op.execute(COUNT_VERDICTS)
    connection = op.get_bind()
    judged = sa.text("SELECT verdict, judgement FROM cells WHERE job_id = :job AND verdict IS NOT NULL")
    for job in connection.execute(sa.text("SELECT DISTINCT job_id FROM job_paths")).scalars().all():
        kinds = Counter((verdict, *_path(text)) for verdict, text in connection.execute(judged, {"job": job}))
        rows = [dict(zip(tallies.c.keys(), (job, *kind, cells), strict=True)) for kind, cells in kinds.items()]
        op.bulk_insert(tallies, rows)
    op.drop_table("job_paths")
    op.create_table(
        "unjudged_runs",
        sa.Column("cell_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("lease_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("facts", sa.Text()),
        sa.Column("reused_id", sa.Integer()),
        sa.Column("tries", sa.Integer(), nullable=False, server_default="0"),
        sa.ForeignKeyConstraint(["cell_id"], ["cells.id"], name=op.f("fk_unjudged_runs_cell_id")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_unjudged_runs_job_id")),
        sa.ForeignKeyConstraint(["lease_id"], ["leases.id"], name=op.f("fk_unjudged_runs_lease_id")),
        sa.ForeignKeyConstraint(["reused_id"], ["observations.id"], name=op.f("fk_unjudged_runs_reused_id")),
        sa.PrimaryKeyConstraint("cell_id", name=op.f("pk_unjudged_runs")),
    )
    op.add_column("jobs", sa.Column("deletion", sa.Text()))
    for table, column in INDEXED:
        op.create_index(op.f(f"ix_{table}_{column}"), table, [column])


def _path(judgement: str) -> tuple[str, str]:
    facts = json.loads(judgement)
    return facts.get("path") or "", (facts.get("path") and facts.get("path_reason")) or ""
