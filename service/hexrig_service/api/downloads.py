"""The headers of an answer that is a file to save."""

from collections.abc import Iterator
from typing import IO

from fastapi.responses import StreamingResponse

CHUNK_BYTES = 2**20


def attachment(name: str) -> dict[str, str]:
    """Gives the headers with which a browser saves the answer under a name, and never shows it as a page."""
    return {"Content-Disposition": f'attachment; filename="{name}"', "X-Content-Type-Options": "nosniff"}


def zip_response(file: IO[bytes], file_name: str) -> StreamingResponse:
    """Streams an open zip archive as a download, and closes it."""

    def chunks() -> Iterator[bytes]:
        with file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    return StreamingResponse(chunks(), media_type="application/zip", headers=attachment(file_name))
