"""Reads the known issues that hold for a result."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from functools import lru_cache

from sqlalchemy import ColumnElement, select

from hexrig.known_issue import MAX_ISSUES, StoredIssue
from hexrig.known_issue_rules import IssueMatcher
from hexrig_service.database import AnyRow, Transaction, as_datetime
from hexrig_service.schema.change_tables import known_issues

IS_SHARED = known_issues.c.job_id.is_(None)


def matcher(tx: Transaction, job_id: int | None) -> IssueMatcher:
    return matchers(tx, [job_id or 0])[job_id or 0]


def matchers(tx: Transaction, job_ids: Collection[int]) -> dict[int, IssueMatcher]:
    """The issues that hold today for each job's results."""
    by_job, day = defaultdict(list), today(tx)
    for row in issue_rows(tx, IS_SHARED | known_issues.c.job_id.in_(job_ids)):
        if not (issue := issue_of(row)).has_expired(day):
            by_job[row.job_id].append(issue)
    shared = IssueMatcher(by_job[None])
    return {job: IssueMatcher([*by_job[job], *by_job[None]]) if job in by_job else shared for job in job_ids}


def today(tx: Transaction) -> date:
    return as_datetime(tx.now).date()


def issue_rows(tx: Transaction, which: ColumnElement[bool]) -> Sequence[AnyRow]:
    return tx.all(select(known_issues).where(which).order_by(known_issues.c.id))


@lru_cache(maxsize=2 * MAX_ISSUES)
def issue_of(row: AnyRow) -> StoredIssue:
    stored = {"id": None if row.job_id else row.id, "source": row.source, "author": row.author}
    issue = StoredIssue.model_validate_json(row.definition)
    return issue.model_copy(update=stored | {"created_at": as_datetime(row.created_at)})
