"""The artifact store: files in a folder, named by their SHA-256. A file is whole and durable, or absent."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hexrig.errors import InputError
from hexrig.observation import Blob


class ArtifactStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._incoming = folder / "incoming"
        self._incoming.mkdir(parents=True, exist_ok=True)

    def path(self, digest: str) -> Path:
        return Path(self._folder, digest[:2], digest)

    def has(self, blob: Blob) -> bool:
        try:
            return self.path(blob.digest).stat().st_size == blob.size
        except FileNotFoundError:
            return False

    def read(self, blob: Blob) -> bytes:
        return self.path(blob.digest).read_bytes()

    def put(self, digest: str, data: bytes) -> None:
        if not self.path(digest).exists():
            with self.incoming() as file:
                file.write(data)
                self.keep(file, digest)

    @contextmanager
    def incoming(self) -> Iterator[IO[bytes]]:
        """A file to fill and then `keep`; otherwise it is removed."""
        with tempfile.NamedTemporaryFile(dir=self._incoming) as file:
            yield file

    def keep(self, file: IO[bytes], digest: str) -> None:
        file.seek(0)
        if (actual := hashlib.file_digest(file, "sha256").hexdigest()) != digest:  # type: ignore[call-overload]
            raise InputError(f"the content's SHA-256 is {actual}, not {digest}")
        os.fsync(file.fileno())
        path = self.path(digest)
        if not path.parent.exists():
            path.parent.mkdir(exist_ok=True)
            _sync_folder(self._folder)
        try:
            os.link(file.name, path)
        except FileExistsError:
            return
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
