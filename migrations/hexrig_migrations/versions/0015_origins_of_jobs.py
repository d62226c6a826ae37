"""Adds who cancelled a job and which job it reruns, and tells a triage's jobs from others with the label `triage`."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

MARK_TRIAGES = """
UPDATE jobs SET purpose = 'triage' WHERE purpose IS NULL AND EXISTS (
    SELECT 1 FROM labels JOIN triages ON labels.value = CAST(triages.id AS TEXT)
    WHERE labels.job_id = jobs.id AND labels.key = 'triage' AND jobs.name = 'triage ' || labels.value
)
"""
TAKEN_FOR_EXPERIMENTS = """
SELECT result_id FROM outcomes JOIN jobs ON jobs.id = outcomes.job_id
WHERE is_experiment AND COALESCE(jobs.purpose, '') NOT IN ('triage', 'hunt')
ORDER BY verdict IN ('infra_error', 'invalid'), finished_at DESC, result_id DESC
"""
RESTORE = """
UPDATE outcomes SET is_experiment = false, is_standing = NOT is_aside AND NOT EXISTS (
    SELECT 1 FROM outcomes AS other
    WHERE other.is_standing AND other."case" = outcomes."case" AND other.recipe = outcomes.recipe
    AND other.soc = outcomes.soc AND other.build = outcomes.build AND other.sdk = outcomes.sdk
    AND other.runtime_sdk = outcomes.runtime_sdk AND other.run_on = outcomes.run_on
    AND (other.executor = 'virtual') = (outcomes.executor = 'virtual')
) WHERE result_id = :result
"""


def upgrade() -> None:
    """Adds the columns. A result that only its job's label kept from standing now stands, if no other does."""
    op.add_column("jobs", sa.Column("cancelled_by", sa.Text()))
    op.add_column("jobs", sa.Column("original_id", sa.Integer()))
    op.create_index(op.f("ix_jobs_original_id"), "jobs", ["original_id"])
    connection = op.get_bind()
    link = sa.text("UPDATE jobs SET original_id = (SELECT id FROM jobs WHERE public_id = :original) WHERE id = :job")
    for job, plan in connection.execute(sa.text("SELECT id, plan FROM jobs")).all():
        if original := json.loads(plan).get("rerun_of"):
            connection.execute(link, {"job": job, "original": original})
    op.execute(MARK_TRIAGES)
    for result in connection.execute(sa.text(TAKEN_FOR_EXPERIMENTS)).scalars().all():
        connection.execute(sa.text(RESTORE), {"result": result})
