"""The interface of a place that holds artifacts' bytes by their SHA-256. It gives out no path.

A storage holds a file whole and durable, or not at all. It checks no digest and knows of no use: `ArtifactStore` does.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import IO, NamedTuple

from hexrig.errors import HexrigError, LabError
from hexrig.files import DirectUpload
from hexrig.observation import Blob


class UnreadableArtifactError(LabError):
    """An artifact is missing or damaged, or the host can't open it just now."""


class DamagedArtifactError(UnreadableArtifactError):
    """An artifact's content is not what its digest says."""


class StorageAwayError(HexrigError):
    """The storage does not answer, or refuses the service.

    That says nothing about any artifact, so it is no LabError: work waits for the storage, and does not go on without.
    """


class Stored(NamedTuple):
    """An artifact in a storage, with the time at which it was put there."""

    digest: str
    size: int
    stored_at: float


class Storage(ABC):
    """Holds artifacts for any number of processes. Its `str` says where, for messages."""

    is_remote = False
    """Whether each call crosses the network."""

    @abstractmethod
    def find(self, digest: str) -> Stored | None:
        """Looks an artifact up without reading it."""

    @abstractmethod
    def __iter__(self) -> Iterator[Stored]:
        """Lists all artifacts, in no order."""

    @abstractmethod
    def reading(self, digest: str) -> AbstractContextManager[IO[bytes]]:
        """Opens an artifact as a stream, which may not be seekable. Raises UnreadableArtifactError.

        If the block raises DamagedArtifactError, the copy that it read is removed, but not one that has replaced it.
        """

    @abstractmethod
    def incoming(self) -> AbstractContextManager[IO[bytes]]:
        """Opens a temporary file to fill and pass to `keep`. Otherwise it is removed."""

    @abstractmethod
    def keep(self, file: IO[bytes], digest: str, stored_at: float | None = None) -> None:
        """Stores a file from `incoming`, over any earlier copy. A storage that can set times dates it `stored_at`."""

    @abstractmethod
    def write(self, contents: Mapping[str, bytes]) -> None:
        """Stores small contents under their digests, over any earlier copies."""

    @abstractmethod
    def remove(self, digests: Collection[str]) -> None:
        """Removes those of these artifacts that are there."""

    @abstractmethod
    def remove_abandoned(self, moment: float) -> None:
        """Removes what is left of the uploads that began before `moment` and never ended."""

    @abstractmethod
    def problem(self) -> str | None:
        """Says why nothing new can be stored, or gives None."""

    def free_bytes(self) -> int | None:
        """Gives the room that is left, or None if the storage does not tell."""
        return None

    def download_url(self, digest: str) -> str | None:
        """Gives an address that serves an artifact for a short time without a token, or None if it has none."""
        return None

    def begin_upload(self, blob: Blob) -> DirectUpload | None:
        """Gives an address to which the caller can send this file, or None if it must go through the service."""
        return None

    def finish_upload(self, blob: Blob, ticket: str) -> bool:
        """Stores what was sent to an upload's address, and tells whether anything was. Raises InputError if wrong."""
        return False
