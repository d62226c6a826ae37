"""The route for a case's own files: models and arrays."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Request
from starlette.concurrency import run_in_threadpool

from hexrig.access import Scope
from hexrig.case_uploads import MAX_UPLOAD_BYTES, UPLOAD_LIMIT
from hexrig_service.api.auth import TheService, needs

router = APIRouter()


@router.put("/uploads/{digest}", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT_CODE))
async def put_upload(
    service: TheService, request: Request, digest: Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")]
) -> None:
    """Store a .pt2, .pte or .npz file under its SHA-256, for a job to name. The body is the file."""
    _check_size(int(request.headers.get("content-length", 0)))
    with service.artifacts.incoming() as file:
        async for chunk in request.stream():
            _check_size(file.tell() + len(chunk))
            await run_in_threadpool(file.write, chunk)
        await run_in_threadpool(service.artifacts.keep, file, digest)


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the file is over the limit of {UPLOAD_LIMIT}")
