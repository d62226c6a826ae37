"""Makes and lists the folders that a batch may write in."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hexrig.record import Record
from hexrig.tensors import MAX_READ_BYTES

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Scratch:
    """The two folders that a batch may write in."""

    work: Path
    """The batch's own. It may hold links to anywhere, so the worker opens nothing in it."""
    exchange: Path
    """For plain files that the worker and the batch give each other."""

    @classmethod
    def under(cls, folder: Path) -> "Scratch":
        """Makes both folders inside this one."""
        scratch = cls(folder / "work", folder / "exchange")
        for each in (scratch.work, scratch.exchange):
            each.mkdir(parents=True, exist_ok=True)
        return scratch

    @contextmanager
    def part(self) -> Iterator["Scratch"]:
        """Gives a temporary scratch inside this one, and removes it after the block."""
        with (
            tempfile.TemporaryDirectory(dir=self.work, ignore_cleanup_errors=True) as work,
            tempfile.TemporaryDirectory(dir=self.exchange, ignore_cleanup_errors=True) as exchange,
        ):
            yield Scratch(Path(work), Path(exchange))

    def written(self, name: str, kind: type[R]) -> R | None:
        """Parses a file of JSON that a batch has left for the worker. Gives None if there is no such plain file."""
        path = self.exchange / f"{name}.json"
        is_plain = path.is_file() and not path.is_symlink() and path.stat().st_size <= MAX_READ_BYTES
        return kind.model_validate_json(path.read_bytes()) if is_plain else None

    def files(self) -> Iterator[os.stat_result]:
        """Yields the status of all that is in both folders. Raises PermissionError at one that was made unreadable."""
        folders = [str(self.work), str(self.exchange)]
        while folders:
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
