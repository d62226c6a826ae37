"""The artifact store: files named by their SHA-256, in a folder or an S3 bucket. It gives out no path.

Asking whether the store has an artifact counts as a use, by which retention goes. What is read is checked against its
digest. A damaged file is removed, so the work that made it is done again.
"""

import hashlib
import logging
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO, TypeVar

from hexrig.case import Case
from hexrig.errors import InputError
from hexrig.files import CHUNK_BYTES, MAX_PARCEL_BYTES, Manifest, check_digest, manifest_of, read_manifest
from hexrig.observation import Blob, blobs_in
from hexrig.runtime.settings import Settings
from hexrig_service.store.folder_storage import FolderStorage
from hexrig_service.store.last_uses import LastUses
from hexrig_service.store.storage import DamagedArtifactError, Storage, UnreadableArtifactError

__all__ = ["ArtifactStore", "UnreadableArtifactError", "digest_of_stream", "is_sound", "storage_of"]

MAX_CACHED_BYTES = 64 * 1024
CACHED_ARTIFACTS = 256
# How long a remote storage's word that it has an artifact is taken. Retention spares what was used so lately.
SEEN_FOR_S = 300
MAX_SEEN = 50_000
REQUESTS_AT_ONCE = 16

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)


def storage_of(settings: Settings) -> Storage:
    """Gives the bucket that the settings name, or else the folder in the home."""
    if not settings.s3_url:
        return FolderStorage(settings.home, settings.min_free_mb)
    try:
        from hexrig_service.store.s3_storage import S3Storage
    except ImportError as error:
        raise InputError(f"{error}; install hexrig with its `production` extra", "HEXRIG_S3_URL") from error
    return S3Storage(settings, settings.s3_url)


class ArtifactStore:
    """Stores and reads files by their SHA-256. Several processes can share its storage and its database."""

    def __init__(self, storage: Storage, uses: LastUses) -> None:
        self.storage = storage
        self.uses = uses
        self._seen: dict[str, tuple[int, float]] = {}
        # The cells of a batch share their references and graphs.
        self._read_small = lru_cache(maxsize=CACHED_ARTIFACTS)(self._read)

    def problem(self) -> str | None:
        """Says why nothing new can be stored, or gives None."""
        return self.storage.problem()

    def has(self, blob: Blob) -> bool:
        """Tells whether an artifact is stored, with this size, without reading it. Asking counts as a use."""
        return self._size(blob.digest) == blob.size

    def has_sound(self, blob: Blob) -> bool:
        """Tells whether an artifact is stored and undamaged. It reads the file, so call it outside a transaction."""
        return self._is_sound(blob.digest) and self.has(blob)

    def lacking(self, blobs: Collection[Blob], or_damaged: bool = False) -> list[Blob]:
        """Picks those of many artifacts for which `has`, or else `has_sound`, is false."""
        found = self._each(self.has_sound if or_damaged else self.has, blobs)
        return [blob for blob, is_there in zip(blobs, found, strict=True) if not is_there]

    def has_files_of(self, case: Case) -> bool:
        """Tells whether all of a case's uploads are stored, with those that its manifest lists. It counts as a use."""
        if not all(map(self.has, blobs_in(case))):
            return False
        try:
            return not (blob := manifest_of(case)) or not self.lacking(self.manifest(blob).files.values())
        except UnreadableArtifactError:
            return False

    def blob(self, digest: str) -> Blob:
        """Gives a stored artifact's digest and size, or raises UnreadableArtifactError. It counts as a use."""
        if (size := self._size(digest)) is None:
            raise UnreadableArtifactError(f"the stored artifact {digest} is missing")
        return Blob(digest=digest, size=size)

    def _size(self, digest: str) -> int | None:
        is_remote = self.storage.is_remote
        if is_remote and (seen := self._seen.get(digest)) and time.monotonic() < seen[1]:
            return seen[0]
        if not ((stored := self.storage.find(digest)) and self.uses.note(stored)):
            return None
        if is_remote:
            self._note_seen(digest, stored.size)
        return stored.size

    def _note_seen(self, digest: str, size: int) -> None:
        if self.storage.is_remote:
            if len(self._seen) >= MAX_SEEN:
                self._seen.clear()
            self._seen[digest] = (size, time.monotonic() + SEEN_FOR_S)

    def _each(self, call: Callable[[T], R], items: Collection[T]) -> list[R]:
        if not self.storage.is_remote or len(items) < 2:
            return [call(item) for item in items]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(call, items))

    def _is_sound(self, digest: str) -> bool:
        if is_sound(self.storage, digest):
            return True
        self._seen.pop(digest, None)
        return False

    @contextmanager
    def open(self, blob: Blob) -> Iterator[IO[bytes]]:
        """Opens an artifact as a seekable file with a descriptor, once checked. Raises UnreadableArtifactError."""
        with ExitStack() as held:
            try:
                # A failure leaves through the storage, which removes a damaged copy. The caller's own errors do not.
                with ExitStack() as opening:
                    file = opening.enter_context(self.storage.reading(blob.digest))
                    if self.storage.is_remote:
                        stream, file = file, opening.enter_context(self.storage.incoming())
                        shutil.copyfileobj(stream, file, CHUNK_BYTES)
                        file.seek(0)
                    _refuse_damaged(blob.digest, digest_of_stream(file))
                    held.callback(opening.pop_all().close)
            except UnreadableArtifactError:
                self._seen.pop(blob.digest, None)
                raise
            file.seek(0)
            yield file

    def read(self, blob: Blob) -> bytes:
        """Gives an artifact's bytes, or raises UnreadableArtifactError. Small ones are cached."""
        return (self._read_small if blob.size <= MAX_CACHED_BYTES else self._read)(blob.check_readable().digest)

    def read_parcel(self, blobs: Sequence[Blob]) -> bytes:
        """Gives the bytes of several small artifacts, one after another. Raises UnreadableArtifactError."""
        digests = [blob.digest for blob in blobs]
        if sum(size or 0 for size in self._each(self._size, digests)) > MAX_PARCEL_BYTES:
            raise InputError(f"a parcel holds {MAX_PARCEL_BYTES // 2**20} MB at most; fetch large files one by one")
        return b"".join(self._each(self._read, digests))

    def manifest(self, blob: Blob) -> Manifest:
        """Reads and checks the manifest of a case's files. Raises InputError or UnreadableArtifactError."""
        with self.open(blob) as file:
            return read_manifest(file)

    def _read(self, digest: str) -> bytes:
        try:
            with self.storage.reading(digest) as stream:
                data = stream.read()
                _refuse_damaged(digest, hashlib.sha256(data).hexdigest())
        except UnreadableArtifactError:
            self._seen.pop(digest, None)
            raise
        return data

    def put(self, contents: Mapping[str, bytes]) -> None:
        """Stores these contents under their digests, which it checks. Call it outside a transaction."""
        are_kept = self._each(self._is_kept, contents)
        new = {digest: data for (digest, data), is_kept in zip(contents.items(), are_kept, strict=True) if not is_kept}
        for digest, data in new.items():
            check_digest(digest, hashlib.sha256(data).hexdigest())
        self.storage.write(new)
        for digest, data in new.items():
            self._note_seen(digest, len(data))

    def _is_kept(self, digest: str) -> bool:
        return self._spare(digest) and self._is_sound(digest)

    def _spare(self, digest: str) -> bool:
        """Keeps retention from an artifact that is about to be stored, and tells whether a usable copy is there."""
        self._seen.pop(digest, None)
        if not (stored := self.storage.find(digest)):
            return False
        if not self.uses.note(stored):
            self.uses.write([digest])
            return False
        self._note_seen(digest, stored.size)
        return True

    def keep(self, file: IO[bytes], digest: str) -> None:
        """Stores a file from the storage's `incoming` durably, or refuses it if it has another digest."""
        file.seek(0)
        check_digest(digest, digest_of_stream(file))
        self._spare(digest)
        self.storage.keep(file, digest)
        self._seen.pop(digest, None)

    def finish_upload(self, blob: Blob, ticket: str) -> None:
        """Stores a file that was sent straight to the storage, or refuses it. Asking twice does no harm."""
        self._spare(blob.digest)
        is_stored = self.storage.finish_upload(blob, ticket)
        self._seen.pop(blob.digest, None)
        if not (is_stored or self.has_sound(blob)):
            raise InputError(f"nothing was sent to the address of the upload {ticket}")


def digest_of_stream(stream: IO[bytes]) -> str:
    """Gives the SHA-256 of the rest of a stream."""
    digest = hashlib.sha256()
    while chunk := stream.read(MAX_CACHED_BYTES):
        digest.update(chunk)
    return digest.hexdigest()


def is_sound(storage: Storage, digest: str) -> bool:
    """Tells whether a storage has an undamaged copy of an artifact, and removes a damaged one."""
    try:
        with storage.reading(digest) as stream:
            _refuse_damaged(digest, digest_of_stream(stream))
    except UnreadableArtifactError:
        return False
    return True


def _refuse_damaged(digest: str, actual: str) -> None:
    if actual != digest:
        log.error("the artifact %s is damaged, and is removed", digest)
        raise DamagedArtifactError(f"the stored artifact {digest} was damaged")
