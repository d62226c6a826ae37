"""Routes for results, comparisons and history."""

from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import Field, NonNegativeInt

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
from hexrig.reports.results_csv import results_csv
from hexrig.result import Result
from hexrig.result_filter import ResultFilter
from hexrig_service.api.auth import TheService, needs
from hexrig_service.api.downloads import Direct, artifact_response, attachment
from hexrig_service.api.paging import DEFAULT_LIMIT, MAX_ID, MAX_LIMIT, Cursor, Id, Limit, page, slice_of
from hexrig_service.compare import comparisons, sql_prefilter
from hexrig_service.results import histories, results, search, tensors

router = APIRouter(dependencies=needs(Scope.READ), tags=["results"])

SelectorText = Annotated[str, Query(max_length=2000, examples=["sdk:2.51.0"])]
Runs = Annotated[int, Query(ge=1, le=10_000, description="How many of the latest runs to list for each SDK.")]


class ResultQuery(ResultFilter):
    """The query of `GET /results`: a filter, and the form of the answer."""

    format: Literal["json", "csv"] = Field("json", description="CSV has all the results at once.")
    cursor: int = Field(0, ge=0, le=MAX_ID, description="Set in the previous page's `next`.")
    limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)


@router.get("/results", response_model=Page[Result])
def find_results(
    service: TheService, request: Request, query: Annotated[ResultQuery, Query()]
) -> Page[Result] | Response:
    """Lists results across jobs, oldest first: for each cell the latest that fits, unless `all_runs` is set."""
    with service.database.read() as tx:
        selector = comparisons.resolved(tx, query.select) if query.select.strip() else Selector()
        ids = search.matching_ids(tx, service.artifacts, selector, query, query.cursor)
        if query.format == "csv":
            text = results_csv(search.in_full(tx, ids))
            return Response(text, media_type="text/csv", headers=attachment("hexrig-results.csv"))
        found = list(search.in_full(tx, islice(ids, query.limit)))
        return page(request, found, None if next(ids, None) is None else found[-1].id)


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


@router.get("/results/{result_id}/tensors.npz", response_class=Response)
def get_tensors(
    service: TheService,
    result_id: Id,
    sample: Annotated[list[NonNegativeInt] | None, Query(description="Only these samples, from 0.")] = None,
) -> Response:
    """Streams a result's inputs and outputs as NumPy's archive, with arrays named KIND/SAMPLE/INDEX.

    The kinds are `inputs`, `float`, `quantized` and `program`.
    """
    with service.database.read() as tx:
        entries = tensors.entries_of(tx, service.artifacts, result_id, sample or ())
    chunks = tensors.npz_chunks(service.artifacts, entries)
    return StreamingResponse(chunks, media_type="application/zip", headers=attachment(f"tensors-{result_id}.npz"))


@router.get("/results/{result_id}/artifacts/{digest}", response_class=FileResponse)
def get_result_artifact(
    service: TheService, request: Request, result_id: Id, digest: str, direct: Direct = False
) -> Response:
    """Gives a log, program, graph or tensor that one of the result's observations names."""
    with service.database.read() as tx:
        attempts = results.attempts_of(tx, result_id)
    if digest not in {blob.digest for blob in blobs_in(attempts)}:
        raise NotFoundError(f"the result {result_id} has no artifact {digest}")
    return artifact_response(service.artifacts, request, digest, direct)
