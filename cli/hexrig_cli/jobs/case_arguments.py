"""Turns the cases that were typed, and the files among them, into a job's entries."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hexrig.errors import InputError
from hexrig.inputs.text import decode_case_file
from hexrig.inputs.upload_checks import check_upload
from hexrig.runtime.transport import blob_of
from hexrig_cli.jobs import job_files

# For each kind of model file: the arrays that it needs, and those that it may have.
ARRAYS = {"pt2": (("inputs",), ("calibration",)), "pte": (("inputs", "outputs"), ())}
FILE_SUFFIXES = (".py", ".pt2", ".pte", *job_files.SUFFIXES)


@dataclass
class CaseArguments:
    """What a command's case arguments come to: a job's entries, its other fields, and the files to upload."""

    entries: list[Any] = field(default_factory=list)
    job_fields: dict[str, Any] = field(default_factory=dict)
    """What job files give besides their cases."""
    uploads: list[Path] = field(default_factory=list)

    def add(self, argument: Any, folder: Path = Path(), within: tuple[Path, ...] = ()) -> None:
        """Adds one argument, and reads the files that it names.

        Paths start at `folder`. `within` are the job files that are being read, so that a loop is found.
        """
        if isinstance(argument, dict) and (kinds := ARRAYS.keys() & argument.keys()):
            self._add_model(min(kinds), argument, folder)
        elif isinstance(argument, str) and (argument.lower().endswith(FILE_SUFFIXES) or _is_file(folder / argument)):
            for path in _matching_files(folder, argument):
                self._add_file(path, within)
        else:
            self.entries.append(argument)

    def _add_file(self, path: Path, within: tuple[Path, ...]) -> None:
        suffix = path.suffix.lower()
        if suffix in job_files.SUFFIXES:
            self._add_job_file(path, within)
        elif suffix[1:] in ARRAYS:
            self._add_model(suffix[1:], {suffix[1:]: str(path)}, Path())
        else:
            self.entries.append({"id": path.stem, "source": _source(path)})

    def _add_job_file(self, path: Path, within: tuple[Path, ...]) -> None:
        if path.resolve() in within:
            raise InputError(f"{path} includes itself")
        fields = job_files.read_job_file(path)
        for entry in fields.pop("cases"):
            self.add(entry, path.parent, (*within, path.resolve()))
        for name, value in fields.items():
            if self.job_fields.setdefault(name, value) != value:
                raise InputError(f"{path} and another job file give different values; run them one by one", name)

    def _add_model(self, kind: str, entry: dict[str, Any], folder: Path) -> None:
        needed, optional = ARRAYS[kind]
        paths = {name: folder / str(entry[name]) for name in (kind, *needed, *optional) if entry.get(name)}
        model = paths.setdefault(kind, folder)
        for name in (*needed, *optional):
            beside = model.parent / f"{model.stem}.{name}.npz"
            if name in needed or beside.exists():
                paths.setdefault(name, beside)
        for name, path in paths.items():
            if not _is_file(path):
                raise InputError(f"there is no file {path}", name)
            try:
                check_upload(name, path)
            except InputError as error:
                raise InputError(f"{path}: {error.message}") from error
            except OSError as error:
                raise InputError(f"can't read {path}: {error.strerror}") from error
        self.entries.append({"id": model.stem} | entry | {name: blob_of(path) for name, path in paths.items()})
        self.uploads += paths.values()


def case_arguments(arguments: Iterable[str]) -> CaseArguments:
    """Reads a command's case arguments: ids, globs, suites, case files, models and job files."""
    found = CaseArguments()
    for argument in arguments:
        found.add(argument)
    return found


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _matching_files(folder: Path, pattern: str) -> list[Path]:
    if _is_file(folder / pattern):
        return [folder / pattern]
    names = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    return [folder / name for name in names or [pattern]]


def _source(path: Path) -> str:
    try:
        return decode_case_file(path.read_bytes())
    except OSError as error:
        raise InputError(f"can't read the case file {path}: {error.strerror}") from error
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not text that Python can read; save it as UTF-8 ({error})") from error
