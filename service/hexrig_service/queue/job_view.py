"""Reads jobs as the API shows them, one by one or as a list."""

from collections.abc import Iterator
from datetime import UTC

from sqlalchemy import ColumnElement, exists, select

from hexrig.findings import TRIAGE_LABEL
from hexrig.job import FollowUp, Job, JobFilter, JobState
from hexrig_service.lab import toolchains
from hexrig_service.queue import jobs, unserved
from hexrig_service.store import schema
from hexrig_service.store.database import AnyRow, Transaction, as_datetime

IS_EXPERIMENT = exists().where(schema.labels.c.job_id == schema.jobs.c.id, schema.labels.c.key == TRIAGE_LABEL)
"""A triage runs several small jobs, which its cell's page shows better."""


def of(tx: Transaction, job: AnyRow) -> Job:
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


def listed(
    tx: Transaction, which: JobFilter, limit: int, before: int = 0, with_experiments: bool = True
) -> tuple[list[Job], int | None]:
    """A page of jobs, and the `before` of the next. Jobs that come meanwhile do not shift the pages."""
    query = select(schema.jobs).where(schema.jobs.c.parent_id.is_(None), *_conditions(which))
    if not with_experiments:
        query = query.where(~IS_EXPERIMENT)
    if before:
        query = query.where(schema.jobs.c.id < before)
    rows = tx.all(query.order_by(schema.jobs.c.id.desc()).limit(limit + 1))
    return [of(tx, row) for row in rows[:limit]], rows[limit - 1].id if len(rows) > limit else None


def _conditions(which: JobFilter) -> Iterator[ColumnElement[bool]]:
    if which.state:
        yield schema.jobs.c.state.in_(which.state)
    if which.name:
        yield schema.jobs.c.name.icontains(which.name, autoescape=True)
    if which.submitter:
        yield schema.jobs.c.submitter == which.submitter
    if which.concurrency_group:
        yield schema.jobs.c.concurrency_group == which.concurrency_group
    if which.since:
        yield schema.jobs.c.created_at >= which.since.replace(tzinfo=which.since.tzinfo or UTC).timestamp()
    for pair in which.label:
        key, _, value = pair.partition("=")
        yield exists().where(
            schema.labels.c.job_id == schema.jobs.c.id,
            schema.labels.c.key == key.strip(),
            schema.labels.c.value == value,
        )
