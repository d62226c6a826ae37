"""Works out the files that go with a case: those that its `files` names, and those that were included."""

import glob
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hexrig.errors import InputError
from hexrig.inputs.case_file import DeclaredFiles
from hexrig.inputs.project_files import NoMatchError, project_files


class Include(NamedTuple):
    """A folder, file or glob from `--include` or a job file, and the folder in which it was typed."""

    path: str
    start: Path

    def entry_in(self, folder: Path) -> str:
        """Gives the path from a case's folder. One that names nothing where it was typed is taken to start there."""
        path = str(Path(self.path.strip().replace("\\", "/")).expanduser())
        is_there = os.path.lexists(self.start / path) or any(glob.iglob(path, root_dir=self.start, recursive=True))  # noqa: PTH207
        if not (self.path.strip() and is_there):
            return self.path
        whole = Path(os.path.normpath(self.start.resolve() / path))
        # The way to the case's folder may go through a link.
        home = next((each for each in reversed((whole, *whole.parents)) if each.resolve() == folder.resolve()), None)
        return str(whole.relative_to(home)) if home else os.path.relpath(whole, folder.resolve())


def includes(paths: Any, start: Path, field: str) -> tuple[Include, ...]:
    """Reads a path, or a list of paths, that was typed in the folder `start`."""
    listed = [paths] if isinstance(paths, str) else paths or []
    if not (isinstance(listed, list | tuple) and all(isinstance(path, str) for path in listed)):
        raise InputError("must be a list of folders, files and globs", field)
    return tuple(Include(path, start) for path in listed)


def files_of_case(
    folder: Path, declared: DeclaredFiles, included: Iterable[Include], own: Iterable[Path]
) -> dict[str, Path]:
    """Gives a case's files by their paths from its folder, without its `own`, which its definition holds already."""
    entries = declared.entries
    if declared.is_read and not any(_names_a_file(folder, entry) for entry in entries):
        entries = ()
    return project_files(folder, [*entries, *(each.entry_in(folder) for each in included)], own)


def _names_a_file(folder: Path, entry: str) -> bool:
    with suppress(NoMatchError):
        return bool(project_files(folder, [entry]))
    return False
