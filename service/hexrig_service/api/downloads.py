"""Answers that are files: artifacts, archives, and the headers of a file to save."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import IO, Annotated

from fastapi import Query, Request, Response
from fastapi.responses import FileResponse, RedirectResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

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
    return StreamingResponse(_chunks(file), media_type="application/zip", headers=attachment(file_name))


class _OpenFileResponse(FileResponse):
    """Sends a file that is already open, or the ranges of it that are asked for, and then closes it."""

    chunk_size = CHUNK_BYTES

    def __init__(self, opening: AbstractContextManager[IO[bytes]], headers: dict[str, str]) -> None:
        # Opened before the answer begins, so that a damaged file gives an error.
        self._opened = ExitStack()
        super().__init__(f"/dev/fd/{self._opened.enter_context(opening).fileno()}", headers=headers, media_type=BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._opened:
            await super().__call__(scope, receive, send)


def artifact_response(store: ArtifactStore, request: Request, digest: str, direct: bool) -> Response:
    """Gives an artifact after checking it, or redirects to a large one if the caller allows that."""
    blob = store.blob(digest)
    if direct and blob.size >= MIN_DIRECT_BYTES and (url := store.storage.download_url(digest)):
        return RedirectResponse(url)
    headers = {"Accept-Ranges": "bytes", "ETag": f'"{digest}"'}
    if blob.size <= MAX_UNSTREAMED_BYTES and "range" not in request.headers:
        return Response(store.read_parcel([blob]), media_type=BYTES, headers=headers)
    return _OpenFileResponse(store.open(blob), headers)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
