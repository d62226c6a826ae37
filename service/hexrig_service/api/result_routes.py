"""Routes for results and comparisons."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse

from hexrig.access import Scope
from hexrig.attempt import Attempt
from hexrig.changes import Change
from hexrig.errors import NotFoundError
from hexrig.job import Page
from hexrig.observation import blobs_in
from hexrig.result import Result
from hexrig_service import comparisons, results
from hexrig_service.api.auth import TheService, needs
from hexrig_service.api.paging import DEFAULT_LIMIT, Cursor, Id, Limit, slice_of

router = APIRouter(dependencies=needs(Scope.READ), tags=["results"])

SelectorText = Annotated[str, Query(max_length=2000, examples=["sdk:2.51.0"])]


@router.get("/compare")
def compare(
    service: TheService,
    request: Request,
    base: SelectorText,
    candidate: SelectorText,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_LIMIT,
) -> Page[Change]:
    """What changed between the latest results of two selectors."""
    with service.database.read() as tx:
        return slice_of(request, comparisons.between(tx, base, candidate), cursor, limit)


@router.get("/results/{result_id}")
def get_result(service: TheService, result_id: Id) -> Result:
    with service.database.read() as tx:
        return results.by_id(tx, result_id)


@router.get("/results/{result_id}/attempts")
def list_attempts(service: TheService, result_id: Id) -> Page[Attempt]:
    """Every attempt at the cell's steps, with its observation."""
    with service.database.read() as tx:
        return Page(items=results.attempts_of(tx, results.by_id(tx, result_id).id))


@router.get("/results/{result_id}/artifacts/{digest}", response_class=FileResponse)
def get_result_artifact(service: TheService, result_id: Id, digest: str) -> FileResponse:
    """A log, program, graph or tensor that one of the cell's observations names."""
    with service.database.read() as tx:
        attempts = results.attempts_of(tx, result_id)
    if digest not in {blob.digest for blob in blobs_in(attempts)} or not service.artifacts.path(digest).exists():
        raise NotFoundError(f"the result {result_id} has no artifact {digest}")
    return FileResponse(service.artifacts.path(digest), media_type="application/octet-stream")
