"""The pages of failures grouped by cause, and of the known issues that cover them."""

from datetime import date
from typing import Annotated, Literal

from fastapi import Form, Query, Response
from pydantic import TypeAdapter, ValidationError

from hexrig.access import Scope
from hexrig.compare.known_issue_rules import issue_for
from hexrig.compare.selector import Selector
from hexrig.compare.standing import FailureGroup, failure_groups
from hexrig.errors import InputError, NotFoundError
from hexrig_service.api.auth import TheCaller
from hexrig_service.api.paging import Cursor, Id
from hexrig_service.compare import comparisons
from hexrig_service.results import known_issues, standings
from hexrig_service.store.database import Transaction
from hexrig_web.rendering import Page, ThePage, see
from hexrig_web.routing import complaint, private_router, public_router
from hexrig_web.views.causes import Cause, causes

PAGE_SIZE = 50
_DATE = TypeAdapter[date | None](date | None)

router = public_router()
actions = private_router(Scope.SUBMIT)
SelectorText = Annotated[str, Query(max_length=2000)]


def _groups(tx: Transaction, select: str) -> list[FailureGroup]:
    return failure_groups(standings.picked(tx, comparisons.resolved(tx, select) if select.strip() else Selector()))


@router.get("/ui/failures")
def failures_page(
    page: ThePage,
    select: SelectorText = "",
    show: Literal["untriaged", "new", "all"] = "untriaged",
    q: str = "",
    cursor: Cursor = 0,
) -> Response:
    """Shows the failures that a selector picks, grouped by signature. `q` searches signatures and cases."""
    with page.service.database.read() as tx:
        word = q.strip().casefold()
        groups = [
            group
            for group in _groups(tx, select)
            if word in group.signature.casefold() or any(word in cell.case.casefold() for cell in group.cells)
        ]
        tabs = {"untriaged": [g for g in groups if g.untriaged], "new": [g for g in groups if g.new], "all": groups}
        shown = causes(tx, tabs[show][cursor : cursor + PAGE_SIZE])
    following = cursor + PAGE_SIZE if cursor + PAGE_SIZE < len(tabs[show]) else None
    return page.render("failures.html", causes=shown, tabs=tabs, show=show, select=select, q=q, following=following)


def _cause(tx: Transaction, signature: str, select: str) -> Cause:
    for group in _groups(tx, select):
        if group.signature == signature:
            return causes(tx, [group])[0]
    raise NotFoundError(f"no cell fails with the signature {signature!r} any more")


def _group_page(page: Page, signature: str, select: str, typed: dict[str, str], error: str | None = None) -> Response:
    with page.service.database.read() as tx:
        cause = _cause(tx, signature, select)
    return page.render("failure.html", 422 if error else 200, cause=cause, select=select, typed=typed, error=error)


@router.get("/ui/failures/group")
def group_page(page: ThePage, signature: str, select: SelectorText = "") -> Response:
    """Shows the cells that fail with one signature, and the form that marks them as known."""
    return _group_page(page, signature, select, {})


@actions.post("/ui/failures/group")
def mark_as_known(
    page: ThePage,
    caller: TheCaller,
    signature: str,
    select: SelectorText = "",
    reason: Annotated[str, Form()] = "",
    ticket: Annotated[str, Form()] = "",
    expires: Annotated[str, Form()] = "",
) -> Response:
    """Adds a known issue that covers a signature's failures, or shows the form again with what is wrong."""
    with page.service.database.read() as tx:
        cells = _cause(tx, signature, select).group.cells
    try:
        issue = issue_for(cells, reason.strip(), ticket.strip() or None, _DATE.validate_python(expires.strip() or None))
    except (InputError, ValidationError) as error:
        typed = {"reason": reason, "ticket": ticket, "expires": expires}
        return _group_page(page, signature, select, typed, complaint(error))
    with page.service.database.write() as tx:
        stored = known_issues.add(tx, issue, caller.name)
    return see(f"/ui/known-issues#issue-{stored.id}")


@router.get("/ui/known-issues")
def known_issues_page(page: ThePage) -> Response:
    """Shows the known issues, each with what it covers."""
    with page.service.database.read() as tx:
        return page.render("known_issues.html", statuses=standings.issue_statuses(tx))


@actions.post("/ui/known-issues/{issue_id}/remove")
def remove_known_issue(page: ThePage, issue_id: Id) -> Response:
    """Removes a known issue, and goes back to the list."""
    with page.service.database.write() as tx:
        known_issues.remove(tx, issue_id)
    return see("/ui/known-issues")
