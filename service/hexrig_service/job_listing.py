"""Lists jobs, newest first. Follow-ups are reached through the job that they serve."""

from collections.abc import Iterator
from datetime import UTC

from sqlalchemy import ColumnElement, exists, select

from hexrig.job import Job, JobFilter
from hexrig.triage.findings import TRIAGE_LABEL
from hexrig_service.database import Transaction
from hexrig_service.job_view import job_view
from hexrig_service.schema import jobs, labels

IS_EXPERIMENT = exists().where(labels.c.job_id == jobs.c.id, labels.c.key == TRIAGE_LABEL)
"""A triage runs several small jobs, which its cell's page shows better."""


def listed(
    tx: Transaction, which: JobFilter, limit: int, before: int = 0, with_experiments: bool = True
) -> tuple[list[Job], int | None]:
    """A page of jobs, and the `before` of the next. Jobs that come meanwhile do not shift the pages."""
    query = select(jobs).where(jobs.c.parent_id.is_(None), *_conditions(which))
    if not with_experiments:
        query = query.where(~IS_EXPERIMENT)
    if before:
        query = query.where(jobs.c.id < before)
    rows = tx.all(query.order_by(jobs.c.id.desc()).limit(limit + 1))
    return [job_view(tx, row) for row in rows[:limit]], rows[limit - 1].id if len(rows) > limit else None


def _conditions(which: JobFilter) -> Iterator[ColumnElement[bool]]:
    if which.state:
        yield jobs.c.state.in_(which.state)
    if which.name:
        yield jobs.c.name.icontains(which.name, autoescape=True)
    if which.submitter:
        yield jobs.c.submitter == which.submitter
    if which.concurrency_group:
        yield jobs.c.concurrency_group == which.concurrency_group
    if which.since:
        yield jobs.c.created_at >= which.since.replace(tzinfo=which.since.tzinfo or UTC).timestamp()
    for pair in which.label:
        key, _, value = pair.partition("=")
        yield exists().where(labels.c.job_id == jobs.c.id, labels.c.key == key.strip(), labels.c.value == value)
