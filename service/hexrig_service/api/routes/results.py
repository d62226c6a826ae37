"""Routes for results, comparisons and history."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse

from hexrig.access import Scope
from hexrig.attempt import Attempt
from hexrig.case import CaseId
from hexrig.changes import Change, ChangeKind
from hexrig.compare.selector import Selector
from hexrig.comparison import Comparison
from hexrig.errors import NotFoundError
from hexrig.history import CellHistory
from hexrig.job import Page
from hexrig.observation import blobs_in
from hexrig.recipe import Precision
from hexrig.result import Result
from hexrig_service.api.auth import TheService, needs
from hexrig_service.api.paging import DEFAULT_LIMIT, Cursor, Id, Limit, page, slice_of
from hexrig_service.compare import comparisons, sql_prefilter
from hexrig_service.results import histories, results

router = APIRouter(dependencies=needs(Scope.READ), tags=["results"])

SelectorText = Annotated[str, Query(max_length=2000, examples=["sdk:2.51.0"])]
Runs = Annotated[int, Query(ge=1, le=10_000, description="How many of the latest runs to list for each SDK.")]


@router.get("/compare")
def compare(
    service: TheService,
    request: Request,
    base: SelectorText,
    candidate: SelectorText,
    change: Annotated[list[ChangeKind] | None, Query(description="Only these kinds.")] = None,
    cause: Annotated[str | None, Query(description="Only the cells of a group in /compare/summary.")] = None,
    fail_on_drift: bool = False,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_LIMIT,
) -> Page[Change]:
    """Lists how each cell changed between the latest results of two selectors."""
    with service.database.read() as tx:
        if cause or (change and ChangeKind.SAME not in change):
            pairs = sql_prefilter.between(tx, service.artifacts, base, candidate, fail_on_drift).pairs
        else:
            pairs = comparisons.paired(tx, service.artifacts, base, candidate, fail_on_drift)
        wanted = [pair for pair in pairs if (not change or pair.change in change) and cause in (None, pair.cause)]
        end = cursor + limit
        return page(request, comparisons.in_full(tx, wanted[cursor:end]), end if end < len(wanted) else None)


@router.get("/compare/summary")
def summarize_comparison(
    service: TheService, base: SelectorText, candidate: SelectorText, fail_on_drift: bool = False
) -> Comparison:
    """Sums up the comparison of two selectors in counts, with one entry for each cause."""
    with service.database.read() as tx:
        return sql_prefilter.between(tx, service.artifacts, base, candidate, fail_on_drift).comparison


@router.get("/history")
def list_histories(
    service: TheService,
    request: Request,
    case: Annotated[CaseId, Query(description="A case's id.")],
    select: Annotated[str, Query(max_length=2000, description="soc:S, build:NAME or executor:X.")] = "",
    precision: Precision | None = None,
    runs: Runs = histories.DEFAULT_RUNS,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_LIMIT,
) -> Page[CellHistory]:
    """Lists the history of each of a case's cells, over SDKs and time."""
    with service.database.read() as tx:
        selector = comparisons.resolved(tx, select) if select.strip() else Selector()
        return slice_of(request, histories.of_case(tx, case, selector, precision, runs), cursor, limit)


@router.get("/results/{result_id}/history")
def get_history(service: TheService, result_id: Id, runs: Runs = histories.DEFAULT_RUNS) -> CellHistory:
    """Gives the history of a result's cell, over SDKs and time."""
    with service.database.read() as tx:
        return histories.of_result(tx, result_id, runs)


@router.get("/results/{result_id}")
def get_result(service: TheService, result_id: Id) -> Result:
    """Gives a result: its verdict, with its figures and diagnostics."""
    with service.database.read() as tx:
        return results.by_id(tx, result_id)


@router.get("/results/{result_id}/attempts")
def list_attempts(service: TheService, result_id: Id) -> Page[Attempt]:
    """Lists every attempt at the steps of a result's cell, each with its observation."""
    with service.database.read() as tx:
        return Page(items=results.attempts_of(tx, results.by_id(tx, result_id).id))


@router.get("/results/{result_id}/artifacts/{digest}", response_class=FileResponse)
def get_result_artifact(service: TheService, result_id: Id, digest: str) -> FileResponse:
    """Gives a log, program, graph or tensor that one of the result's observations names."""
    with service.database.read() as tx:
        attempts = results.attempts_of(tx, result_id)
    if digest not in {blob.digest for blob in blobs_in(attempts)}:
        raise NotFoundError(f"the result {result_id} has no artifact {digest}")
    return FileResponse(service.artifacts.sound_path(digest), media_type="application/octet-stream")
