"""The pages of failures grouped by cause, and of the known issues that cover them."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Form, Query, Response

from hexrig.access import Scope
from hexrig.compare.standing import FailureGroup, Standing, failure_groups
from hexrig.errors import InputError, NotFoundError
from hexrig.values.sdks import version_order
from hexrig_service.api.auth import TheCaller
from hexrig_service.api.paging import Id
from hexrig_service.lab import builds_and_sdks
from hexrig_service.results import known_issues, standings
from hexrig_service.store.database import Transaction
from hexrig_web.complaints import complaint
from hexrig_web.matrix.cell_query import ALL, CellQuery
from hexrig_web.matrix.exports import cells_csv
from hexrig_web.rendering import Page, ThePage, download, see, sentence
from hexrig_web.routing import private_router, public_router
from hexrig_web.views import filters
from hexrig_web.views.causes import causes, causes_markdown
from hexrig_web.views.issue_form import IssueForm

PATH = "/ui/failures"
PAGE_SIZE = 50
LISTED_CELLS = 500

router = public_router()
actions = private_router(Scope.SUBMIT)


class FailuresQuery(CellQuery):
    """The filters of the list of causes."""

    show: Literal["untriaged", "new", "all"] = "untriaged"


class GroupQuery(FailuresQuery):
    """Names one cause among the failures that the filters keep."""

    signature: str
    result: int = 0
    """Narrows it to this one result."""


TheQuery = Annotated[FailuresQuery, Query()]
TheGroup = Annotated[GroupQuery, Query()]
TheForm = Annotated[IssueForm, Form()]


def _cells(tx: Transaction, query: CellQuery) -> list[Standing]:
    return [cell for cell in filters.picked(tx, query) if cell.is_found_by(query.search)]


def _groups(tx: Transaction, query: CellQuery) -> list[FailureGroup]:
    return failure_groups(_cells(tx, query))


def _tabs(groups: list[FailureGroup]) -> dict[str, list[FailureGroup]]:
    return {"untriaged": [g for g in groups if g.untriaged], "new": [g for g in groups if g.new], "all": groups}


@router.get(PATH)
def failures_page(page: ThePage, query: TheQuery) -> Response:
    """Shows the failures that the filters keep, grouped by signature."""
    with page.service.database.read() as tx:
        try:
            cells, error = _cells(tx, query), None
        except InputError as refusal:
            cells, error = [], complaint(refusal)
        tabs = _tabs(failure_groups(cells))
        failing = (cell for group in tabs[query.show] for cell in group.cells)
        return page.render(
            "failures.html",
            422 if error else 200,
            causes=causes(tx, tabs[query.show][query.cursor : query.cursor + PAGE_SIZE]),
            tabs=tabs,
            query=query,
            size=PAGE_SIZE,
            choices=filters.Choices.load(tx),
            elsewhere=filters.elsewhere(tx, query, failing, PATH, only_failures=True, show="all"),
            answered=sum(cell.verdict.is_conclusive for cell in cells),
            unanswered=sum(not cell.verdict.is_conclusive for cell in cells),
            error=error,
        )


@router.get(f"{PATH}.csv")
def failures_csv(page: ThePage, query: TheQuery) -> Response:
    """Gives the cells of the same list as a CSV file."""
    with page.service.database.read() as tx:
        groups = _tabs(_groups(tx, query))[query.show]
    cells = (cell for group in groups for cell in group.cells)
    return download(cells_csv(cells, page.origin), "hexrig-failures.csv", "text/csv")


@router.get(f"{PATH}.md")
def failures_markdown(page: ThePage, query: TheQuery) -> Response:
    """Gives the causes of the same list as a Markdown file."""
    with page.service.database.read() as tx:
        found = causes(tx, _tabs(_groups(tx, query))[query.show])
    return download(causes_markdown(found), "hexrig-failures.md", "text/markdown")


def _group(tx: Transaction, query: GroupQuery) -> FailureGroup:
    for group in _groups(tx, query):
        cells = [cell for cell in group.cells if query.result in (0, cell.id)]
        if group.signature == query.signature and cells:
            return replace(group, cells=cells)
    raise NotFoundError(f"no cell here fails with the signature {query.signature!r} any more")


def _whole_scope(query: GroupQuery, group: FailureGroup) -> IssueForm:
    return IssueForm.covering(
        group.cells, takes_later_sdks=query.sdk in ("", ALL) and not (query.select or query.result)
    )


def _reach(tx: Transaction, form: IssueForm, group: FailureGroup) -> str:
    try:
        return form.reach(group.cells, standings.failing(tx))
    except InputError as error:
        return complaint(error).capitalize() + "."


def _group_page(page: Page, query: GroupQuery, typed: IssueForm, error: str | None = None) -> Response:
    with page.service.database.read() as tx:
        group = _group(tx, query)
        whole = _whole_scope(query, group)
        typed = typed.or_else(whole)
        return page.render(
            "failure.html",
            422 if error else 200,
            cause=causes(tx, [group])[0],
            query=query,
            size=LISTED_CELLS,
            typed=typed,
            whole=whole,
            sdks=sorted(builds_and_sdks.all_sdks(tx), key=version_order),
            reach=_reach(tx, typed, group) if page.can(Scope.SUBMIT) else "",
            error=error,
        )


@router.get(f"{PATH}/group")
def group_page(page: ThePage, query: TheGroup) -> Response:
    """Shows the cells that fail with one signature, and the form that marks them as known."""
    return _group_page(page, query, IssueForm())


@actions.post("/ui/previews/issue")
def preview_issue(page: ThePage, query: TheGroup, form: TheForm) -> Response:
    """Says how many cells the form's issue would cover."""
    with page.service.database.read() as tx:
        return sentence(_reach(tx, form, _group(tx, query)))


@actions.post(f"{PATH}/group")
def mark_as_known(page: ThePage, caller: TheCaller, query: TheGroup, form: TheForm) -> Response:
    """Adds a known issue that covers the failures in the form's scope, or shows the form again with what is wrong."""
    with page.service.database.read() as tx:
        group = _group(tx, query)
    try:
        issue = form.or_else(_whole_scope(query, group)).issue(group.cells)
        with page.service.database.write() as tx:
            stored = known_issues.add(tx, issue, caller.name)
    except InputError as error:
        return _group_page(page, query, form, complaint(error))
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
