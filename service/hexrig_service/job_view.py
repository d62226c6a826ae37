"""A job as the API shows it."""

from sqlalchemy import select

from hexrig.job import FollowUp, Job, JobState
from hexrig_service import jobs, schema, toolchains, unserved
from hexrig_service.database import AnyRow, Transaction, as_datetime


def job_view(tx: Transaction, job: AnyRow) -> Job:
    plan = jobs.plan_of(job)
    follow_ups = jobs.follow_ups_of(tx, job.id)
    active = [each for each in (job, *follow_ups) if not JobState(each.state).has_ended]
    waiting = [reason for each in active for reasons in unserved.reasons(tx, each).values() for reason in reasons]
    return Job(
        id=job.public_id,
        state=job.state,
        name=job.name,
        labels=jobs.labels_of(tx, job.id),
        run_on=plan.run_on,
        baseline=plan.baseline,
        priority=job.priority,
        queue_deadline=as_datetime(job.created_at + plan.queue_timeout_s),
        cells=plan.cells,
        verdicts=jobs.verdict_counts(tx, job.id),
        waiting=tuple(dict.fromkeys(waiting)),
        reason=job.reason,
        toolchains=tuple(toolchains.listed(tx, [*plan.pairs, *plan.baseline_pairs])),
        submitter=job.submitter,
        concurrency_group=job.concurrency_group,
        rerun_of=plan.rerun_of,
        follow_ups=tuple(_follow_up(tx, each) for each in follow_ups),
        follow_up_of=job.parent_id and tx.value(select(schema.jobs.c.public_id).filter_by(id=job.parent_id)),
        created_at=as_datetime(job.created_at),
        ended_at=job.ended_at and as_datetime(job.ended_at),
    )


def _follow_up(tx: Transaction, job: AnyRow) -> FollowUp:
    judged = sum(jobs.verdict_counts(tx, job.id).values())
    return FollowUp(id=job.public_id, purpose=job.purpose, cells=jobs.plan_of(job).cells, judged=judged)
