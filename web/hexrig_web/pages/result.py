"""A cell's page, with its logs, graphs and files."""

import json
from typing import Annotated

from fastapi import Form, Query, Response

from hexrig.access import Scope
from hexrig.compare.selector import Selector, parse_selector
from hexrig.findings import Triage, TriageRequest
from hexrig.reports.matrix import op_of
from hexrig.result import Result
from hexrig.triage.conclusion import subject_of
from hexrig.triage.plot import sqnr_svg
from hexrig.triage.wording import remark, remedy_cost, remedy_figures
from hexrig_service import triage
from hexrig_service.api.auth import TheCaller
from hexrig_service.api.paging import Id
from hexrig_service.faults import fault_view, register
from hexrig_service.lab import toolchains
from hexrig_service.results import histories, results, standings
from hexrig_service.store.database import Transaction
from hexrig_service.submit import submission
from hexrig_web.rendering import Page, ThePage, download, see, sentence
from hexrig_web.routing import Once, private_router, public_router
from hexrig_web.views.cell import Cell
from hexrig_web.views.cell_graphs import CellGraphs
from hexrig_web.words import place, spaced

PREVIEW_BOXES = 40
MAX_BOXES = 1500
LOG_REACH = 2500
"""A log's page has this many lines either side of the one asked for."""

router = public_router()
files = private_router()
actions = private_router(Scope.SUBMIT)
Number = Annotated[int, Query(ge=0)]


def _load(page: Page, result_id: int) -> tuple[Cell, Triage | None]:
    with page.service.database.read() as tx:
        cell = Cell.load(tx, page.service.artifacts, result_id)
        if not page.can(Scope.READ):
            return cell, None
        return cell, triage.of_result(tx, result_id) or fault_view.triage_of(tx, cell.result)


def _graphs(cell: Cell, found: Triage | None) -> CellGraphs:
    # A reduced case shares its triage with the whole one, whose nodes have other names.
    is_of_whole = found and not (found.reduced and found.reduced.result == cell.result.id)
    suspects = found.location.all_suspects if found and found.location and is_of_whole else ()
    left = tuple(node.name for node in found.reduced.nodes) if found and found.reduced and is_of_whole else ()
    return CellGraphs(cell.result, cell.compiled, cell.read, suspects, left)


def _selector_of_kin(tx: Transaction, result: Result) -> str | None:
    """Gives the selector under which to look for cells that fail like this result.

    It picks the latest results if this is one of them, and otherwise this result's job. A result that a
    confirming run has replaced has none.
    """
    for text in ("", f"job:{result.job}"):
        latest = standings.picked(tx, parse_selector(text) if text else Selector(), cases=[result.case])
        if any(cell.id == result.id for cell in latest):
            return text
    return None


@router.get("/ui/results/{result_id}")
def result_page(page: ThePage, result_id: Id, partition: Number = 0) -> Response:
    """Shows a result with its diagnosis, figures, graphs, attempts, history and triage."""
    if page.can(Scope.READ):
        register.catch_up_on(page.service, result_id)
    cell, found = _load(page, result_id)
    with page.service.database.read() as tx:
        fault = fault_view.of_results(tx, [result_id]).get(result_id) if page.can(Scope.READ) else None
        history, warning = histories.of_result(tx, result_id), toolchains.runner_warnings(tx).get(cell.result.build)
        selector = _selector_of_kin(tx, cell.result)
    graphs = _graphs(cell, found)
    return page.render(
        "result.html",
        cell=cell,
        result=cell.result,
        op=op_of(cell.result.case),
        selector=selector,
        history=history,
        warning=warning,
        shows_case=page.can(Scope.READ) or cell.is_built_in,
        graphs=graphs,
        partition=partition or next(iter(graphs.partitions), 0),
        limit=PREVIEW_BOXES,
        triage=found,
        fault=fault,
        can_triage=triage.can_triage(cell.result.verdict),
        plot=sqnr_svg(found.location) if found and found.location else None,
        subject_of=subject_of,
        remark=remark,
        remedy_cost=remedy_cost,
        remedy_figures=remedy_figures,
    )


@router.get("/ui/results/{result_id}/reason")
def reason(page: ThePage, result_id: Id) -> Response:
    """Gives a result's case, verdict and sentence, for the matrix to show in place."""
    with page.service.database.read() as tx:
        result = results.by_id(tx, result_id)
    known = f"\nKnown issue: {result.known_issue.reason}" if result.known_issue else ""
    return sentence(f"{result.case}: {spaced(result.verdict)}, {place(result.executor)}\n{page.summary(result)}{known}")


@router.get("/ui/results/{result_id}/graphs/{name}")
def graph_page(page: ThePage, caller: TheCaller, result_id: Id, name: str, partition: Number = 1) -> Response:
    """Shows one of a result's graphs on a page of its own. The public sees only those of built-in cases."""
    cell, found = _load(page, result_id)
    if not cell.is_built_in:
        caller.require(Scope.READ)
    pane = _graphs(cell, found).named(name, partition)
    return page.render("graph.html", result=cell.result, pane=pane, limit=MAX_BOXES)


@files.get("/ui/results/{result_id}/logs/{number}")
def log_page(page: ThePage, result_id: Id, number: int, line: Number = 0) -> Response:
    """Shows the log of a result's attempt, counted from 1. Of a long one, it shows the part around `line`."""
    cell, _ = _load(page, result_id)
    log = cell.log(number)
    lines = log.around(max(min(line, len(log.texts) - LOG_REACH), LOG_REACH), LOG_REACH)
    attempt = cell.attempts[number - 1]
    return page.render("log.html", result=cell.result, attempt=attempt, log=log, lines=lines, reach=LOG_REACH)


@files.get("/ui/results/{result_id}/case.json")
def job_file(page: ThePage, result_id: Id) -> Response:
    """Gives a result's case as a job file.

    A job file keeps the case's id and what is expected of it, which a case file alone may not.
    """
    case = _load(page, result_id)[0].case.model_dump(mode="json", exclude_defaults=True)
    return download(json.dumps({"cases": [case]}, indent=2), f"result-{result_id}.json", "application/json")


@actions.post("/ui/results/{result_id}/rerun")
def rerun_cell(page: ThePage, caller: TheCaller, once: Once, result_id: Id) -> Response:
    """Submits a fresh job of a result's one cell, and goes to that job's page."""
    job = submission.submit(page.service, _load(page, result_id)[0].rerun_request(), caller, once)
    return see(f"/ui/jobs/{job.id}")


@actions.post("/ui/results/{result_id}/triage")
def start_triage(
    page: ThePage, caller: TheCaller, result_id: Id, only_locate: Annotated[bool, Form()] = False
) -> Response:
    """Starts a result's triage, unless one is open, and goes to it."""
    with page.service.database.write() as tx:
        triage.start_in(tx, page.service, result_id, TriageRequest(again=True, only_locate=only_locate), caller.name)
    return see(f"/ui/results/{result_id}#triage")


@actions.post("/ui/triages/{triage_id}/cancel")
def cancel_triage(page: ThePage, triage_id: Id) -> Response:
    """Cancels a triage, and goes back to it."""
    with page.service.database.write() as tx:
        triage.cancel(tx, triage_id)
    return triage_page(page, triage_id)


@files.get("/ui/triages/{triage_id}")
def triage_page(page: ThePage, triage_id: Id) -> Response:
    """Goes to the triage's section of its result's page."""
    with page.service.database.read() as tx:
        return see(f"/ui/results/{triage.read(tx, triage_id).result}#triage")
