"""Stores known issues: the service's own, which hold for every result, and those that came with a job."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from functools import lru_cache

from sqlalchemy import ColumnElement, delete, insert, select

from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.errors import InputError, NotFoundError
from hexrig.known_issue import MAX_ISSUES, KnownIssue, StoredIssue
from hexrig_service.store.database import AnyRow, Transaction, as_datetime
from hexrig_service.store.schema.change_tables import known_issues

IS_SHARED = known_issues.c.job_id.is_(None)


def listed(tx: Transaction) -> list[StoredIssue]:
    """Lists the service's own issues, oldest first, with those that have expired."""
    return [issue_of(row) for row in issue_rows(tx, IS_SHARED)]


def add(tx: Transaction, issue: KnownIssue, author: str) -> StoredIssue:
    """Stores an issue as one of the service's own. Adding it twice stores it once."""
    if issue.has_expired(today(tx)):
        raise InputError(f"{issue.expires} has passed", "expires")
    is_it = IS_SHARED & known_issues.c.source.is_(None) & (known_issues.c.definition == _definition(issue))
    if not issue_rows(tx, is_it):
        _insert(tx, [issue], author)
    return issue_of(issue_rows(tx, is_it)[0])


def remove(tx: Transaction, issue_id: int) -> None:
    """Removes one of the service's own issues, or raises NotFoundError."""
    if not tx.run(delete(known_issues).where(IS_SHARED, known_issues.c.id == issue_id)).rowcount:
        raise NotFoundError(f"there is no known issue {issue_id}")


def sync(tx: Transaction, source: str, issues: Sequence[KnownIssue], author: str) -> list[StoredIssue]:
    """Replaces the issues of a source with these. One that is unchanged keeps its id."""
    wanted = {_definition(issue): issue for issue in issues}
    is_its = IS_SHARED & (known_issues.c.source == source)
    tx.run(delete(known_issues).where(is_its, known_issues.c.definition.not_in(wanted)))
    kept = {row.definition for row in issue_rows(tx, is_its)}
    _insert(tx, [issue for definition, issue in wanted.items() if definition not in kept], author, source=source)
    return [issue_of(row) for row in issue_rows(tx, is_its)]


def add_for_job(tx: Transaction, job_id: int, issues: Sequence[KnownIssue], author: str) -> None:
    """Stores issues that hold only for one job's results."""
    _insert(tx, issues, author, job_id=job_id)


def of_job(tx: Transaction, job_id: int) -> list[KnownIssue]:
    """Lists the issues that came with a job, as they were written."""
    return [issue_of(row).as_written() for row in issue_rows(tx, known_issues.c.job_id == job_id)]


def _insert(
    tx: Transaction, issues: Sequence[KnownIssue], author: str, source: str | None = None, job_id: int | None = None
) -> None:
    if not issues:
        return
    if job_id is None and len(issue_rows(tx, IS_SHARED)) + len(issues) > MAX_ISSUES:
        raise InputError(f"the service keeps {MAX_ISSUES:,} known issues at most; remove some, or join them by globs")
    row = {"job_id": job_id, "source": source, "author": author, "created_at": tx.now}
    tx.run(insert(known_issues), [row | {"definition": _definition(issue)} for issue in issues])


def _definition(issue: KnownIssue) -> str:
    return issue.model_dump_json(include=set(KnownIssue.model_fields), exclude_defaults=True)


def matcher(tx: Transaction, job_id: int | None) -> IssueMatcher:
    """Gives the issues that hold today for a job's results, or with None only the service's own."""
    return matchers(tx, [job_id or 0])[job_id or 0]


def matchers(tx: Transaction, job_ids: Collection[int]) -> dict[int, IssueMatcher]:
    """Gives the issues that hold today for each job's results, by the job's id."""
    by_job, day = defaultdict(list), today(tx)
    for row in issue_rows(tx, IS_SHARED | known_issues.c.job_id.in_(job_ids)):
        if not (issue := issue_of(row)).has_expired(day):
            by_job[row.job_id].append(issue)
    shared = IssueMatcher(by_job[None])
    return {job: IssueMatcher([*by_job[job], *by_job[None]]) if job in by_job else shared for job in job_ids}


def expired(tx: Transaction, job_id: int | None) -> IssueMatcher:
    """Gives the issues that would hold for a job's results, had they not expired."""
    rows, day = issue_rows(tx, IS_SHARED | (known_issues.c.job_id == job_id)), today(tx)
    return IssueMatcher(issue for issue in map(issue_of, rows) if issue.has_expired(day))


def today(tx: Transaction) -> date:
    """Gives the date against which issues expire: in UTC, by the database's clock."""
    return as_datetime(tx.now).date()


def issue_rows(tx: Transaction, which: ColumnElement[bool]) -> Sequence[AnyRow]:
    """Reads the rows of the issues that meet a condition, oldest first."""
    return tx.all(select(known_issues).where(which).order_by(known_issues.c.id))


@lru_cache(maxsize=2 * MAX_ISSUES)
def issue_of(row: AnyRow) -> StoredIssue:
    """Parses an issue's row. One that came with a job has no id, since it cannot be removed."""
    stored = {"id": None if row.job_id else row.id, "source": row.source, "author": row.author}
    issue = StoredIssue.model_validate_json(row.definition)
    return issue.model_copy(update=stored | {"created_at": as_datetime(row.created_at)})
