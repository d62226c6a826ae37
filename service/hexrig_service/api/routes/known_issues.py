"""Routes for known issues. Whoever may submit a job may change them, and is recorded as the author."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query

from hexrig.access import Scope
from hexrig.compare.known_issue_rules import issue_for
from hexrig.compare.standing import Standing
from hexrig.job import Page
from hexrig.known_issue import IssueNote, IssueStatus, KnownIssue, KnownIssues, Line, StoredIssue
from hexrig_service.api.auth import TheCaller, TheService, needs
from hexrig_service.api.paging import Id
from hexrig_service.results import known_issues, results, standings

router = APIRouter(dependencies=needs(Scope.READ), tags=["known issues"])


@router.get("/known-issues")
def list_known_issues(service: TheService) -> Page[IssueStatus]:
    """Lists the known issues, each with how many cells it covers, and the cells that have started to pass."""
    with service.database.read() as tx:
        return Page(items=standings.issue_statuses(tx))


@router.post("/known-issues", status_code=HTTPStatus.CREATED, dependencies=needs(Scope.SUBMIT))
def add_known_issue(service: TheService, caller: TheCaller, issue: KnownIssue) -> StoredIssue:
    """Adds a known issue that holds for every job. Adding it twice stores it once."""
    with service.database.write() as tx:
        return known_issues.add(tx, issue, caller.name)


@router.post("/results/{result_id}/known-issue", status_code=HTTPStatus.CREATED, dependencies=needs(Scope.SUBMIT))
def mark_as_known(service: TheService, caller: TheCaller, result_id: Id, note: IssueNote) -> StoredIssue:
    """Adds the narrowest known issue that covers this failure."""
    with service.database.write() as tx:
        failure = Standing.of(results.by_id(tx, result_id))
        return known_issues.add(tx, issue_for([failure], note.reason, note.link, note.expires), caller.name)


@router.put("/known-issues", dependencies=needs(Scope.SUBMIT))
def sync_known_issues(
    service: TheService,
    caller: TheCaller,
    source: Annotated[Line, Query(description="A name for the file that they come from.")],
    wanted: KnownIssues,
) -> Page[StoredIssue]:
    """Replaces the known issues of one source, and leaves all others."""
    with service.database.write() as tx:
        return Page(items=known_issues.sync(tx, source, wanted.known_issues, caller.name))


@router.post("/known-issues/check")
def check_known_issues(service: TheService, given: KnownIssues) -> Page[IssueStatus]:
    """Tells what these known issues would cover. Nothing is stored."""
    issues = [StoredIssue.model_validate(issue.model_dump()) for issue in given.known_issues]
    with service.database.read() as tx:
        return Page(items=standings.issue_statuses(tx, issues))


@router.delete("/known-issues/{issue_id}", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT))
def remove_known_issue(service: TheService, issue_id: Id) -> None:
    """Removes a known issue, so that it no longer covers any failure."""
    with service.database.write() as tx:
        known_issues.remove(tx, issue_id)
