"""The artifact store: files in a folder, named by their SHA-256. A file is whole and durable, or absent.

Its time of modification is that of its last use, which is when anything last asked whether the store has it. What is
read is checked against its digest. A damaged file is removed, so the work that made it is done again.
"""

# Every cell names a dozen artifacts, and a Path costs more than the system call.
# ruff: noqa: PTH103, PTH104, PTH108, PTH112, PTH116, PTH120, PTH123

import errno
import hashlib
import logging
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from io import FileIO
from pathlib import Path
from typing import IO

from hexrig.case import Case
from hexrig.errors import InputError, LabError
from hexrig.files import MAX_PARCEL_BYTES, Manifest, manifest_of, read_manifest
from hexrig.observation import Blob, blobs_in

MAX_CACHED_BYTES = 64 * 1024
CACHED_ARTIFACTS = 256
FILES_AT_ONCE = 32
# Far below the shortest retention, a day.
USE_PRECISION_S = 3600
MIN_FREE_INODES = 256

log = logging.getLogger(__name__)


class UnreadableArtifactError(LabError):
    """An artifact is missing or damaged, or the host can't open it just now."""


class ArtifactStore:
    """Stores and reads files by their SHA-256. Several processes can share its folder."""

    def __init__(self, folder: Path, min_free_mb: int = 0) -> None:
        self._folder = folder
        self._min_free_mb = min_free_mb
        self._incoming = folder / "incoming"
        self._incoming.mkdir(parents=True, exist_ok=True)
        self._durable_folders: set[str] = set()
        # The cells of a batch share their references and graphs.
        self._read_small = lru_cache(maxsize=CACHED_ARTIFACTS)(self._read)

    def path(self, digest: str) -> Path:
        """Gives the place of an artifact's file, whether or not it is there."""
        return Path(self._file_name(digest))

    def _file_name(self, digest: str) -> str:
        return f"{self._folder}/{digest[:2]}/{digest}"

    def has(self, blob: Blob) -> bool:
        """Tells whether an artifact is stored, with this size, without reading it. Asking counts as a use."""
        return self._size(blob.digest) == blob.size

    def has_sound(self, blob: Blob) -> bool:
        """Tells whether an artifact is stored and undamaged. It reads the file, so call it outside a transaction."""
        try:
            self.sound_path(blob.digest)
        except UnreadableArtifactError:
            return False
        return self.has(blob)

    def sound_path(self, digest: str) -> Path:
        """Gives the place of an artifact's file, after checking its content. Raises UnreadableArtifactError."""
        with self._opened(digest) as file:
            _refuse_damaged(file, digest, hashlib.file_digest(file, "sha256").hexdigest())
        return self.path(digest)

    @contextmanager
    def _opened(self, digest: str) -> Iterator[FileIO]:
        try:
            with open(self._file_name(digest), "rb", buffering=0) as file:
                yield file
        except OSError as error:
            why = "is missing" if error.errno == errno.ENOENT else f"can't be read: {error.strerror}"
            raise UnreadableArtifactError(f"the stored artifact {digest} {why}") from error

    def _size(self, digest: str) -> int | None:
        try:
            status = os.stat(self._file_name(digest))
            if status.st_mtime < time.time() - USE_PRECISION_S:
                os.utime(self._file_name(digest))
        except FileNotFoundError:
            return None
        return status.st_size

    def free_bytes(self) -> int:
        """Gives the room that is left on the store's disk."""
        return shutil.disk_usage(self._folder).free

    def problem(self) -> str | None:
        """Says that the disk is too full for new work, or gives None if it has room."""
        if self.free_bytes() < self._min_free_mb * 2**20:
            return f"the artifacts' disk has less than {self._min_free_mb} MB free, so no work is given out"
        status = os.statvfs(self._folder)
        # A file system without a fixed number of inodes reports none.
        if self._min_free_mb and status.f_files and status.f_favail < MIN_FREE_INODES:
            return f"the artifacts' disk has fewer than {MIN_FREE_INODES} inodes free, so no work is given out"
        return None

    def unused_since(self, moment: float) -> Iterator[tuple[str, int]]:
        """Yields the digest and size of each artifact that has not been used since `moment`."""
        for path in self._folder.glob("??/*"):
            with suppress(FileNotFoundError):
                if (status := path.stat()).st_mtime < moment:
                    yield path.name, status.st_size

    def remove_if_unused_since(self, digest: str, moment: float) -> bool:
        """Removes an artifact unless it has been used since `moment`, and tells whether it did.

        It is moved aside before its time is read, so a use either finds it gone or brings it back.
        """
        name, aside = self._file_name(digest), f"{self._incoming}/{secrets.token_hex(16)}"
        try:
            if os.stat(name).st_mtime >= moment:
                return False
            os.rename(name, aside)
        except FileNotFoundError:
            return False
        if os.stat(aside).st_mtime >= moment:
            os.rename(aside, name)
            return False
        os.unlink(aside)
        return True

    def remove_abandoned(self, moment: float) -> None:
        """Removes the partial files from before `moment`, which a killed process was receiving."""
        for path in self._incoming.iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_ctime < moment:
                    path.unlink()

    def read(self, blob: Blob) -> bytes:
        """Gives an artifact's bytes, or raises UnreadableArtifactError. Small ones are cached."""
        return (self._read_small if blob.size <= MAX_CACHED_BYTES else self._read)(blob.check_readable().digest)

    def read_parcel(self, blobs: Sequence[Blob]) -> bytes:
        """Gives the bytes of several small artifacts, one after another. Raises UnreadableArtifactError."""
        if sum(self._size(blob.digest) or 0 for blob in blobs) > MAX_PARCEL_BYTES:
            raise InputError(f"a parcel holds {MAX_PARCEL_BYTES // 2**20} MB at most; fetch large files one by one")
        return b"".join(self._read(blob.digest) for blob in blobs)

    def manifest(self, blob: Blob) -> Manifest:
        """Reads and checks the manifest of a case's files. Raises InputError or UnreadableArtifactError."""
        return read_manifest(self.sound_path(blob.digest))

    def has_files_of(self, case: Case) -> bool:
        """Tells whether all of a case's uploads are stored, with those that its manifest lists. It counts as a use."""
        if not all(map(self.has, blobs_in(case))):
            return False
        try:
            return not (blob := manifest_of(case)) or all(map(self.has, self.manifest(blob).files.values()))
        except UnreadableArtifactError:
            return False

    def _read(self, digest: str) -> bytes:
        with self._opened(digest) as file:
            data = file.readall()
            _refuse_damaged(file, digest, hashlib.sha256(data).hexdigest())
        return data

    def put(self, contents: Mapping[str, bytes]) -> None:
        """Stores these contents under their digests, which it checks.

        Together, they share the file system's commits.
        """
        new = [digest for digest, data in contents.items() if not self.has_sound(Blob(digest=digest, size=len(data)))]
        for start in range(0, len(new), FILES_AT_ONCE):
            with ExitStack() as stack:
                files = {digest: stack.enter_context(self.incoming()) for digest in new[start : start + FILES_AT_ONCE]}
                for digest, file in files.items():
                    _check(digest, hashlib.sha256(contents[digest]).hexdigest())
                    file.write(contents[digest])
                    file.flush()
                self._commit(files)

    @contextmanager
    def incoming(self) -> Iterator[IO[bytes]]:
        """Opens a temporary file to fill and pass to `keep`. Otherwise it is removed."""
        os.makedirs(self._incoming, exist_ok=True)
        name = f"{self._incoming}/{secrets.token_hex(16)}"
        with open(name, "x+b") as file:
            try:
                yield file
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(name)

    def keep(self, file: IO[bytes], digest: str) -> None:
        """Stores a file from `incoming` durably, or refuses it if it has another digest."""
        file.seek(0)
        _check(digest, hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]
        self._commit({digest: file})

    def _commit(self, files: Mapping[str, IO[bytes]]) -> None:
        for file in files.values():
            os.fsync(file.fileno())
        folders = {os.path.dirname(self._file_name(digest)) for digest in files}
        for folder in folders:
            if folder not in self._durable_folders or not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)
                _sync_folder(str(self._folder))
                self._durable_folders.add(folder)
        # It takes the place of any earlier copy, which may be damaged.
        for digest, file in files.items():
            os.rename(file.name, self._file_name(digest))
        for folder in folders:
            _sync_folder(folder)


def _refuse_damaged(file: FileIO, digest: str, actual: str) -> None:
    if actual == digest:
        return
    log.error("the artifact %s is damaged, and is removed", digest)
    with suppress(OSError):
        # A good copy may have taken its place meanwhile.
        if os.path.samestat(os.stat(file.name), os.fstat(file.fileno())):
            os.unlink(file.name)
    raise UnreadableArtifactError(f"the stored artifact {digest} was damaged")


def _check(digest: str, actual: str) -> None:
    if actual != digest:
        raise InputError(f"the content's SHA-256 is {actual}, not {digest}")


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
