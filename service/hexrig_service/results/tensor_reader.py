"""Reads artifacts for the judge, which takes a large tensor a part at a time."""

from contextlib import ExitStack
from typing import IO, Self

from hexrig.observation import Blob
from hexrig_service.store.artifacts import ArtifactStore

OPEN_FILES = 4


class TensorReader:
    """Gives whole artifacts, or parts of one. It keeps the last few files open, so that each is checked once."""

    def __init__(self, store: ArtifactStore) -> None:
        self._store = store
        self._files: dict[str, tuple[IO[bytes], ExitStack]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for _, closer in self._files.values():
            closer.close()

    def __call__(self, blob: Blob) -> bytes:
        """Gives an artifact's bytes, or raises UnreadableArtifactError."""
        return self._store.read(blob)

    def part(self, blob: Blob, start: int, stop: int) -> bytes:
        """Gives some of an artifact's bytes, or raises UnreadableArtifactError."""
        if blob.check_readable().digest not in self._files:
            if len(self._files) == OPEN_FILES:
                self._files.pop(next(iter(self._files)))[1].close()
            closer = ExitStack()
            self._files[blob.digest] = closer.enter_context(self._store.open(blob)), closer
        file = self._files[blob.digest][0]
        file.seek(start)
        return file.read(stop - start)
