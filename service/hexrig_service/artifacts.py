"""The artifact store: files in a folder, named by their SHA-256. A file is whole and durable, or absent."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

from hexrig.errors import InputError
from hexrig.observation import Blob

MAX_CACHED_BYTES = 64 * 1024
CACHED_ARTIFACTS = 256


class ArtifactStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._incoming = folder / "incoming"
        self._incoming.mkdir(parents=True, exist_ok=True)
        # The cells of a batch share their references and graphs.
        self._read_small = lru_cache(maxsize=CACHED_ARTIFACTS)(self._read)

    def path(self, digest: str) -> Path:
        return Path(self._file_name(digest))

    def _file_name(self, digest: str) -> str:
        # Every cell names a dozen artifacts, and a Path costs more than the system call.
        return f"{self._folder}/{digest[:2]}/{digest}"

    def has(self, blob: Blob) -> bool:
        try:
            return os.stat(self._file_name(blob.digest)).st_size == blob.size  # noqa: PTH116
        except FileNotFoundError:
            return False

    def read(self, blob: Blob) -> bytes:
        return (self._read_small if blob.size <= MAX_CACHED_BYTES else self._read)(blob.digest)

    def _read(self, digest: str) -> bytes:
        with open(self._file_name(digest), "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()

    def put(self, digest: str, data: bytes) -> None:
        if not self.has(Blob(digest=digest, size=len(data))):
            with self.incoming() as file:
                file.write(data)
                self._commit(file, digest, hashlib.sha256(data).hexdigest())

    @contextmanager
    def incoming(self) -> Iterator[IO[bytes]]:
        """A file to fill and then `keep`; otherwise it is removed."""
        with tempfile.NamedTemporaryFile(dir=self._incoming) as file:
            yield file

    def keep(self, file: IO[bytes], digest: str) -> None:
        file.seek(0)
        self._commit(file, digest, hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]

    def _commit(self, file: IO[bytes], digest: str, actual: str) -> None:
        if actual != digest:
            raise InputError(f"the content's SHA-256 is {actual}, not {digest}")
        file.flush()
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
