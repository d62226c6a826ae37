"""Stores known issues: the service's own, which hold for every result, and those that came with a job."""

from collections.abc import Sequence

from sqlalchemy import delete, insert, select

from hexrig.errors import InputError, NotFoundError
from hexrig.known_issue import MAX_ISSUES, KnownIssue, StoredIssue
from hexrig.known_issue_rules import IssueStatus, statuses_of
from hexrig.selector import Selector
from hexrig_service import standings
from hexrig_service.database import Transaction
from hexrig_service.issues_in_force import IS_SHARED, issue_of, issue_rows, today
from hexrig_service.schema.change_tables import known_issues, outcomes


def listed(tx: Transaction) -> list[StoredIssue]:
    return [issue_of(row) for row in issue_rows(tx, IS_SHARED)]


def statuses(tx: Transaction, issues: Sequence[StoredIssue] | None = None) -> list[IssueStatus]:
    """Against the default view. Without `issues`, of the service's own."""
    issues = listed(tx) if issues is None else issues
    if not issues:
        return []
    # No issue bears on a cell that has never failed, unless it names the case in full.
    named = {case for issue in issues for case in issue.cases}
    is_relevant = outcomes.c.last_failure.is_not(None) | outcomes.c.case.in_(named)
    query = select(*standings.COLUMNS).where(standings.is_picked(tx, Selector(), narrowed=[is_relevant]))
    return statuses_of(issues, standings.of_rows(tx, Selector(), tx.all(query)), today(tx))


def add(tx: Transaction, issue: KnownIssue, author: str) -> StoredIssue:
    """Adding it twice stores it once."""
    if issue.has_expired(today(tx)):
        raise InputError(f"{issue.expires} has passed", "expires")
    is_it = IS_SHARED & known_issues.c.source.is_(None) & (known_issues.c.definition == _definition(issue))
    if not issue_rows(tx, is_it):
        _insert(tx, [issue], author)
    return issue_of(issue_rows(tx, is_it)[0])


def remove(tx: Transaction, issue_id: int) -> None:
    if not tx.run(delete(known_issues).where(IS_SHARED, known_issues.c.id == issue_id)).rowcount:
        raise NotFoundError(f"there is no known issue {issue_id}")


def sync(tx: Transaction, source: str, issues: Sequence[KnownIssue], author: str) -> list[StoredIssue]:
    """Make these the issues of a source. One that is unchanged keeps its id."""
    wanted = {_definition(issue): issue for issue in issues}
    is_its = IS_SHARED & (known_issues.c.source == source)
    tx.run(delete(known_issues).where(is_its, known_issues.c.definition.not_in(wanted)))
    kept = {row.definition for row in issue_rows(tx, is_its)}
    _insert(tx, [issue for definition, issue in wanted.items() if definition not in kept], author, source=source)
    return [issue_of(row) for row in issue_rows(tx, is_its)]


def add_for_job(tx: Transaction, job_id: int, issues: Sequence[KnownIssue], author: str) -> None:
    _insert(tx, issues, author, job_id=job_id)


def of_job(tx: Transaction, job_id: int) -> list[KnownIssue]:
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
