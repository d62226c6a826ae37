"""Receives files for the artifact store, and has the routes for users' own: models, wheels and cases' files."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Request, Response
from starlette.concurrency import run_in_threadpool

from hexrig import patterns
from hexrig.access import Scope
from hexrig.files import MAX_BYTES, BlobList, DirectUpload, Parcel
from hexrig.inputs.upload_checks import in_gigabytes
from hexrig.observation import Blob
from hexrig_service.api.auth import TheService, needs
from hexrig_service.store.artifacts import ArtifactStore

router = APIRouter()
# Under /uploads for people, and under /artifacts for workers and agents.
direct_uploads = APIRouter()
DigestInPath = Annotated[str, Path(pattern=patterns.DIGEST)]


@router.put("/uploads/{digest}", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT_CODE))
async def put_upload(service: TheService, request: Request, digest: DigestInPath) -> None:
    """Stores a file under its SHA-256, for a job, a manifest or a build to name. The body is the file."""
    await receive_file(service.artifacts, request, digest, MAX_BYTES)


@router.post("/uploads/missing", dependencies=needs(Scope.SUBMIT_CODE))
def missing_uploads(service: TheService, body: BlobList) -> BlobList:
    """Picks the files that the service lacks, or holds only damaged."""
    return BlobList(blobs=service.artifacts.lacking(dict.fromkeys(body.blobs), or_damaged=True))


@router.post("/uploads/parcel", status_code=HTTPStatus.NO_CONTENT, dependencies=needs(Scope.SUBMIT_CODE))
def post_parcel(service: TheService, body: Parcel) -> None:
    """Stores several small files, each in Base64 under its SHA-256."""
    service.artifacts.put(body.contents)


@direct_uploads.post(
    "/direct", response_model=DirectUpload, responses={HTTPStatus.NO_CONTENT: {"description": "Send it with PUT"}}
)
def begin_direct_upload(service: TheService, body: Blob) -> DirectUpload | Response:
    """Gives an address in the bucket for a large file, or answers 204 if the file must go through the service."""
    return service.artifacts.storage.begin_upload(body) or Response(status_code=HTTPStatus.NO_CONTENT)


@direct_uploads.post("/direct/{ticket}", status_code=HTTPStatus.NO_CONTENT)
def finish_direct_upload(service: TheService, ticket: DigestInPath, body: Blob) -> None:
    """Checks the SHA-256 of what was sent to the ticket's address, and only then stores it."""
    service.artifacts.finish_upload(body, ticket)


router.include_router(direct_uploads, prefix="/uploads", dependencies=needs(Scope.SUBMIT_CODE))


async def receive_file(store: ArtifactStore, request: Request, digest: str, limit: int) -> None:
    """Streams a request's body into the store. It refuses one that is over `limit` bytes, or has another digest."""

    def check(size: int) -> None:
        if size > limit:
            detail = f"the file is over the limit of {in_gigabytes(limit)}"
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)

    check(int(request.headers.get("content-length", 0)))
    with store.storage.incoming() as file:
        async for chunk in request.stream():
            check(file.tell() + len(chunk))
            await run_in_threadpool(file.write, chunk)
        await run_in_threadpool(store.keep, file, digest)
