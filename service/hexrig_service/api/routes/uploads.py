"""Receives files for the artifact store, and has the routes for users' own: models, wheels and cases' files."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Request
from starlette.concurrency import run_in_threadpool

from hexrig import patterns
from hexrig.access import Scope
from hexrig.files import MAX_BYTES, BlobList, Parcel
from hexrig.inputs.upload_checks import in_gigabytes
from hexrig_service.api.auth import TheService, needs
from hexrig_service.store.artifacts import ArtifactStore

router = APIRouter()
DigestInPath = Annotated[str, Path(pattern=patterns.DIGEST)]


@router.put("/uploads/{digest}", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT_CODE))
async def put_upload(service: TheService, request: Request, digest: DigestInPath) -> None:
    """Stores a file under its SHA-256, for a job, a manifest or a build to name. The body is the file."""
    await receive_file(service.artifacts, request, digest, MAX_BYTES)


@router.post("/uploads/missing", dependencies=needs(Scope.SUBMIT_CODE))
def missing_uploads(service: TheService, body: BlobList) -> BlobList:
    """Picks the files that the service lacks, or holds only damaged."""
    return BlobList(blobs=[blob for blob in dict.fromkeys(body.blobs) if not service.artifacts.has_sound(blob)])


@router.post("/uploads/parcel", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT_CODE))
def post_parcel(service: TheService, body: Parcel) -> None:
    """Stores several small files, each in Base64 under its SHA-256."""
    service.artifacts.put(body.contents)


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
