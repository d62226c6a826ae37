"""Holds artifacts as files in a folder, which several processes can share."""

# Every cell names a dozen artifacts, and a Path costs more than the system call.
# ruff: noqa: PTH103, PTH104, PTH108, PTH112, PTH116, PTH120, PTH123

import errno
import os
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from hexrig_service.store.storage import DamagedArtifactError, Storage, Stored, UnreadableArtifactError

FILES_AT_ONCE = 32
MIN_FREE_INODES = 256


class FolderStorage(Storage):
    """The folder `artifacts` of a home or a backup. It writes nothing until it is given something to store."""

    def __init__(self, home: Path, min_free_mb: int = 0) -> None:
        self._folder = home / "artifacts"
        self._folder_name = str(self._folder)
        self._min_free_mb = min_free_mb
        self._incoming = self._folder / "incoming"
        self._durable_folders: set[str] = set()

    def __str__(self) -> str:
        return self._folder_name

    def _file_name(self, digest: str) -> str:
        return f"{self._folder_name}/{digest[:2]}/{digest}"

    def find(self, digest: str) -> Stored | None:
        """Looks a file up. Its time of modification is when it was stored."""
        try:
            status = os.stat(self._file_name(digest))
        except FileNotFoundError:
            return None
        return Stored(digest, status.st_size, status.st_mtime)

    def __iter__(self) -> Iterator[Stored]:
        return filter(None, (self.find(path.name) for path in self._folder.glob(f"??/{'[0-9a-f]' * 64}")))

    @contextmanager
    def reading(self, digest: str) -> Iterator[IO[bytes]]:
        """Opens an artifact's own file, which is seekable."""
        try:
            file = open(self._file_name(digest), "rb", buffering=0)  # noqa: SIM115 - the block's errors are its own
        except OSError as error:
            raise _unreadable(digest, error) from error
        with file:
            try:
                yield file
            except DamagedArtifactError:
                with suppress(OSError):
                    if os.path.samestat(os.stat(file.name), os.fstat(file.fileno())):
                        os.unlink(file.name)
                raise
            except OSError as error:
                if error.errno != errno.EIO:
                    raise
                raise _unreadable(digest, error) from error

    @contextmanager
    def incoming(self) -> Iterator[IO[bytes]]:
        """Opens a temporary file on the folder's disk, so that keeping it copies nothing."""
        os.makedirs(self._incoming, exist_ok=True)
        name = f"{self._incoming}/{secrets.token_hex(16)}"
        with open(name, "x+b") as file:
            try:
                yield file
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(name)

    def keep(self, file: IO[bytes], digest: str, stored_at: float | None = None) -> None:
        """Renames a file from `incoming` into its place."""
        file.flush()
        if stored_at is not None:
            os.utime(file.name, (stored_at, stored_at))
        self._commit({digest: file})

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Writes files in groups, which share the file system's commits."""
        digests = list(contents)
        for start in range(0, len(digests), FILES_AT_ONCE):
            with ExitStack() as stack:
                files = {each: stack.enter_context(self.incoming()) for each in digests[start : start + FILES_AT_ONCE]}
                for digest, file in files.items():
                    file.write(contents[digest])
                    file.flush()
                self._commit(files)

    def _commit(self, files: Mapping[str, IO[bytes]]) -> None:
        for file in files.values():
            os.fsync(file.fileno())
        folders = {os.path.dirname(self._file_name(digest)) for digest in files}
        for folder in folders:
            if folder not in self._durable_folders or not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)
                _sync_folder(self._folder_name)
                self._durable_folders.add(folder)
        for digest, file in files.items():
            os.rename(file.name, self._file_name(digest))
        for folder in folders:
            _sync_folder(folder)

    def remove(self, digests: Collection[str]) -> None:
        """Removes the files that are there."""
        for digest in digests:
            with suppress(FileNotFoundError):
                os.unlink(self._file_name(digest))

    def remove_abandoned(self, moment: float) -> None:
        """Removes the partial files from before `moment`, which a killed process was receiving."""
        for path in self._incoming.glob("*"):
            with suppress(FileNotFoundError):
                if path.stat().st_ctime < moment:
                    path.unlink()

    def free_bytes(self) -> int:
        """Gives the room that is left on the folder's disk."""
        return shutil.disk_usage(self._on_its_disk()).free

    def problem(self) -> str | None:
        """Says that the disk is too full for new work, or gives None if it has room."""
        status = os.statvfs(self._on_its_disk())
        if status.f_bavail * status.f_frsize < self._min_free_mb * 2**20:
            return f"the artifacts' disk has less than {self._min_free_mb} MB free, so no work is given out"
        # A file system without a fixed number of inodes reports none.
        if self._min_free_mb and status.f_files and status.f_favail < MIN_FREE_INODES:
            return f"the artifacts' disk has fewer than {MIN_FREE_INODES} inodes free, so no work is given out"
        return None

    def _on_its_disk(self) -> Path:
        return self._folder if os.path.isdir(self._folder) else self._folder.parent


def _unreadable(digest: str, error: OSError) -> UnreadableArtifactError:
    why = "is missing" if error.errno == errno.ENOENT else f"can't be read: {error.strerror}"
    return UnreadableArtifactError(f"the stored artifact {digest} {why}")


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
