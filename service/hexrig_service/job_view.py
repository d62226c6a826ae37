"""A job as the API shows it."""

from sqlalchemy import select

from hexrig.job import Job, JobState
from hexrig_service import jobs, schema, toolchains, unserved
from hexrig_service.database import AnyRow, Transaction, as_datetime


def job_view(tx: Transaction, job: AnyRow) -> Job:
    plan = jobs.plan_of(job)
    labels = tx.all(select(schema.labels).where(schema.labels.c.job_id == job.id).order_by(schema.labels.c.key))
    waiting = {} if JobState(job.state).has_ended else unserved.reasons(tx, job)
    return Job(
        id=job.public_id,
        state=job.state,
        name=job.name,
        labels={label.key: label.value for label in labels},
        run_on=plan.run_on,
        baseline=plan.baseline,
        priority=job.priority,
        queue_deadline=as_datetime(job.created_at + plan.queue_timeout_s),
        cells=plan.batches * plan.targets,
        verdicts=jobs.verdict_counts(tx, job.id),
        waiting=tuple(dict.fromkeys(reason for reasons in waiting.values() for reason in reasons)),
        reason=job.reason,
        toolchains=tuple(toolchains.listed(tx, plan.pairs)),
        created_at=as_datetime(job.created_at),
        ended_at=job.ended_at and as_datetime(job.ended_at),
    )


def newest_jobs(tx: Transaction, limit: int, offset: int = 0) -> list[Job]:
    rows = tx.all(select(schema.jobs).order_by(schema.jobs.c.id.desc()).limit(limit).offset(offset))
    return [job_view(tx, row) for row in rows]
