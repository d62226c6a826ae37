"""Answers that are files: artifacts, archives, and the headers of a file to save."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import IO, Annotated

from fastapi import Query, Response
from fastapi.responses import RedirectResponse, StreamingResponse

from hexrig.files import CHUNK_BYTES, MIN_DIRECT_BYTES
from hexrig_service.store.artifacts import ArtifactStore

# Streaming a file takes five turns in the thread pool, which cost more than the rest of a small cell.
MAX_UNSTREAMED_BYTES = 2**20
BYTES = "application/octet-stream"

Direct = Annotated[bool, Query(description="Allows a redirect to the bucket. Send no token there; check the SHA-256.")]


def attachment(name: str) -> dict[str, str]:
    """Gives the headers with which a browser saves the answer under a name, and never shows it as a page."""
    return {"Content-Disposition": f'attachment; filename="{name}"', "X-Content-Type-Options": "nosniff"}


def zip_response(file: IO[bytes], file_name: str) -> StreamingResponse:
    """Streams an open zip archive as a download, and closes it."""
    return StreamingResponse(_chunks(file, file), media_type="application/zip", headers=attachment(file_name))


def artifact_response(store: ArtifactStore, digest: str, direct: bool) -> Response:
    """Gives an artifact after checking it, or redirects to a large one if the caller allows that."""
    blob = store.blob(digest)
    if direct and blob.size >= MIN_DIRECT_BYTES and (url := store.storage.download_url(digest)):
        return RedirectResponse(url)
    if blob.size <= MAX_UNSTREAMED_BYTES:
        return Response(store.read_parcel([blob]), media_type=BYTES)
    # Opened before the answer begins, so that a damaged file gives an error.
    opened = ExitStack()
    file = opened.enter_context(store.open(blob))
    return StreamingResponse(_chunks(file, opened), media_type=BYTES, headers={"Content-Length": str(blob.size)})


def _chunks(file: IO[bytes], closer: AbstractContextManager[object]) -> Iterator[bytes]:
    with closer:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
