"""Reads jobs as the API shows them, one by one or as a list."""

from collections.abc import Iterator
from datetime import UTC

from sqlalchemy import ColumnElement, Text, and_, exists, func, select

from hexrig.inputs.search import Search
from hexrig.job import FollowUp, Job, JobFilter, Purpose
from hexrig_service.lab import toolchains
from hexrig_service.queue import jobs, long_cells, tallies, unserved
from hexrig_service.store import schema
from hexrig_service.store.database import Transaction, as_datetime
from hexrig_service.store.rows import JobRow

SHORTEST_ID = 6
"""A shorter word of a search is not taken for the start of an id."""
IS_EXPERIMENT = func.coalesce(schema.jobs.c.purpose, "").in_((Purpose.TRIAGE, Purpose.HUNT))
"""Holds for the small jobs that a triage or a hunt runs. Lists leave them out, since other pages show them better."""


def of(tx: Transaction, job: JobRow) -> Job:
    """Gives a job as the API shows it, with its verdicts so far and what it is waiting for."""
    plan = jobs.plan_of(job)
    follow_ups = jobs.follow_ups_of(tx, job.id)
    verdicts, by_path = tallies.of_job(tx, job.id)
    active = [each for each in (job, *follow_ups) if not each.state.has_ended]
    waiting = [reason for each in active for reason in unserved.reasons_of(tx, each)]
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
        verdicts=verdicts,
        paths=by_path,
        waiting=tuple(dict.fromkeys(waiting)),
        running=tuple(long_cells.of_jobs(tx, [each.id for each in active])),
        reason=job.reason,
        toolchains=tuple(toolchains.listed(tx, [*plan.pairs, *plan.baseline_pairs])),
        submitter=job.submitter,
        concurrency_group=job.concurrency_group,
        cancelled_by=job.cancelled_by,
        asked=plan.asked,
        rerun_of=plan.rerun_of,
        reruns=tuple(jobs.reruns_of(tx, job.id)) if job.state.has_ended else (),
        follow_ups=tuple(_follow_up(tx, each) for each in follow_ups),
        follow_up_of=jobs.by_id(tx, job.parent_id).public_id if job.parent_id else None,
        created_at=as_datetime(job.created_at),
        ended_at=as_datetime(job.ended_at) if job.ended_at else None,
    )


def _follow_up(tx: Transaction, job: JobRow) -> FollowUp:
    assert job.purpose
    judged = sum(jobs.verdict_counts(tx, job.id).values())
    return FollowUp(id=job.public_id, purpose=job.purpose, cells=jobs.plan_of(job).cells, judged=judged)


def listed(
    tx: Transaction, which: JobFilter, limit: int, before: int = 0, with_experiments: bool = True
) -> tuple[list[Job], int | None]:
    """Gives a page of jobs, newest first, and the `before` of the next. New jobs do not shift the pages."""
    earlier = [schema.jobs.c.id < before] if before else []
    kept = [] if with_experiments else [~IS_EXPERIMENT]
    rows = jobs.newest(tx, schema.jobs.c.parent_id.is_(None), *_conditions(which), *kept, *earlier, limit=limit + 1)
    return [of(tx, row) for row in rows[:limit]], rows[limit - 1].id if len(rows) > limit else None


def recent_rows(tx: Transaction, limit: int) -> list[JobRow]:
    """Lists the newest jobs that people or schedules submitted, without the work of viewing them."""
    return jobs.newest(tx, schema.jobs.c.parent_id.is_(None), ~IS_EXPERIMENT, limit=limit)


def _conditions(which: JobFilter) -> Iterator[ColumnElement[bool]]:
    if which.state:
        yield schema.jobs.c.state.in_(which.state)
    if which.name:
        yield schema.jobs.c.name.icontains(which.name, autoescape=True)
    if search := Search(which.search):
        yield _is_found_by(search)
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
            schema.labels.c.key == key,
            # Release 0.1.0 stored the spaces around a value.
            func.trim(schema.labels.c.value) == value,
        )


def _is_found_by(search: Search) -> ColumnElement[bool]:
    """Gives the condition that each word is in a job's name, id, labels or cases. KEY=VALUE is a whole label."""
    label = schema.labels.c.key + "=" + schema.labels.c.value

    def has_label(which: ColumnElement[bool]) -> ColumnElement[bool]:
        return schema.jobs.c.id.in_(select(schema.labels.c.job_id).where(which))

    def has(word: str) -> ColumnElement[bool]:
        like = word.replace("\\", "\\\\").replace("%", "\\%").replace("*", "%").replace("?", "_")

        def holds(text: ColumnElement[str], is_whole: bool = False) -> ColumnElement[bool]:
            return func.replace(text, "_", "-", type_=Text).ilike(like if is_whole else f"%{like}%", escape="\\")

        its_cases = schema.batches.c.case_id.in_(select(schema.cases.c.id).where(holds(schema.cases.c.name)))
        has_case = exists().where(schema.batches.c.job_id == schema.jobs.c.id, its_cases)
        is_its_id = schema.jobs.c.public_id.startswith(word.removeprefix("job:"), autoescape=True)
        in_label = has_label(holds(label, is_whole="=" in word))
        return holds(schema.jobs.c.name) | in_label | has_case | (is_its_id & (len(word) >= SHORTEST_ID))

    return has_label(label == search.text) | and_(*map(has, search.words))
