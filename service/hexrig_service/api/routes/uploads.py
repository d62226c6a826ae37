"""Receives files for the artifact store, and has the route for users' own: models, arrays and wheels."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Request
from starlette.concurrency import run_in_threadpool

from hexrig.access import Scope
from hexrig.inputs.upload_checks import MAX_UPLOAD_BYTES, in_gigabytes
from hexrig_service.api.auth import TheService, needs
from hexrig_service.store.artifacts import ArtifactStore

router = APIRouter()
DigestInPath = Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")]


@router.put("/uploads/{digest}", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT_CODE))
async def put_upload(service: TheService, request: Request, digest: DigestInPath) -> None:
    """Stores a .pt2, .pte, .npz or wheel under its SHA-256, for a job or a build to name. The body is the file."""
    await receive_file(service.artifacts, request, digest, MAX_UPLOAD_BYTES)


async def receive_file(store: ArtifactStore, request: Request, digest: str, limit: int) -> None:
    """Streams a request's body into the store. It refuses one that is over `limit` bytes, or has another digest."""

    def check(size: int) -> None:
        if size > limit:
            detail = f"the file is over the limit of {in_gigabytes(limit)}"
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)

    check(int(request.headers.get("content-length", 0)))
    with store.incoming() as file:
        async for chunk in request.stream():
            check(file.tell() + len(chunk))
            await run_in_threadpool(file.write, chunk)
        await run_in_threadpool(store.keep, file, digest)
