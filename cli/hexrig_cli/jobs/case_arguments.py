"""Turns the cases that were typed, and the files among them, into a job's entries."""

import glob
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hexrig.case import case_kind
from hexrig.client import Client, Uploads
from hexrig.errors import InputError
from hexrig.inputs.case_file import FILES, DeclaredFiles, declared_files, defines_hooks
from hexrig.inputs.text import decode_case_file
from hexrig.inputs.upload_checks import check_upload
from hexrig.values.counts import counted
from hexrig_cli.jobs import job_files
from hexrig_cli.jobs.case_folders import cases_in
from hexrig_cli.jobs.included_files import Include, files_of_case, includes
from hexrig_cli.output.progress import MB
from hexrig_cli.output.terminal import say

# For each kind of model file: the arrays that it needs, and those that it may have.
ARRAYS = {"pt2": (("inputs",), ("calibration",)), "pte": (("inputs", "outputs"), ())}
FILE_SUFFIXES = (".py", ".pt2", ".pte", *job_files.SUFFIXES)
INCLUDE, HOOKS = "include", "hooks"


@dataclass(frozen=True)
class _Place:
    """Where an argument stands."""

    folder: Path = Path()
    """Its paths start here."""
    within: tuple[Path, ...] = ()
    """The job files that are being read, so that a loop is found."""
    included: tuple[Include, ...] = ()


@dataclass
class CaseArguments:
    """What a command's case arguments come to: a job's entries, its other fields, and the files to upload."""

    entries: list[Any] = field(default_factory=list)
    job_fields: dict[str, Any] = field(default_factory=dict)
    """What job files give besides their cases."""
    uploads: Uploads = field(default_factory=Uploads)

    def add_all(self, arguments: Iterable[Any], place: _Place, included: tuple[Include, ...], option: str) -> None:
        """Adds arguments, and reads the files that they name. `included` goes with each case file and .pt2."""
        start = len(self.entries)
        for argument in arguments:
            self._add(argument, replace(place, included=(*place.included, *included)))
        if included and not any(case_kind(entry) in ("<source>", "<pt2>") for entry in self.entries[start:]):
            raise InputError("it adds files to a case file or a .pt2, and there is none among the cases", option)

    def pick_method(self, name: str) -> None:
        """Names the method to run in each ready program."""
        programs = [entry for entry in self.entries if case_kind(entry) == "<pte>" and not entry.get("method")]
        if not programs:
            raise InputError("it picks a method of a ready .pte, and there is none among the cases", "--method")
        for entry in programs:
            entry["method"] = name

    def upload(self, client: Client) -> None:
        """Sends the files that the service lacks, and says how many those were."""
        if total := len(self.uploads.contents):
            sent = client.upload_all(self.uploads)
            size_mb = sum(blob.size for blob in sent) / MB
            say(f"Uploaded {len(sent):,} of {counted(total, 'file')} ({size_mb:,.1f} MB)", stderr=True)

    def _add(self, argument: Any, place: _Place) -> None:
        folder = place.folder
        if isinstance(argument, dict) and (kinds := ARRAYS.keys() & argument.keys()):
            self._add_model(min(kinds), argument, place)
        elif isinstance(argument, dict) and isinstance(argument.get("source"), str):
            self._add_source(argument, place)
        elif isinstance(argument, str) and argument.strip() and _is_folder(folder / argument):
            for path in cases_in(folder / argument, argument):
                # A suite file may name the folder that it lies in.
                if path.resolve() not in place.within:
                    self._add_file(path, place)
        elif isinstance(argument, str) and (argument.lower().endswith(FILE_SUFFIXES) or _is_file(folder / argument)):
            for path in _matching_files(folder, argument):
                self._add_file(path, place)
        else:
            self.entries.append(argument)

    def _add_file(self, path: Path, place: _Place) -> None:
        suffix = path.suffix.lower()
        if suffix in job_files.SUFFIXES:
            self._add_job_file(path, place)
        elif suffix[1:] in ARRAYS:
            self._add_model(suffix[1:], {suffix[1:]: str(path)}, replace(place, folder=Path()))
        else:
            self._add_source({"id": path.stem, "source": _source(path)}, replace(place, folder=path.parent), path)

    def _add_job_file(self, path: Path, place: _Place) -> None:
        if path.resolve() in place.within:
            raise InputError(f"{path} includes itself")
        fields = job_files.read_job_file(path)
        inner = replace(place, folder=path.parent, within=(*place.within, path.resolve()))
        self.add_all(fields.pop("cases"), inner, includes(fields.pop(INCLUDE, None), path.parent, INCLUDE), INCLUDE)
        for name, value in fields.items():
            if self.job_fields.setdefault(name, value) != value:
                raise InputError(f"{path} and another job file give different values; run them one by one", name)

    def _add_source(self, entry: dict[str, Any], place: _Place, *own: Path) -> None:
        declared = declared_files(entry["source"], f"{entry.get('id')}.py")
        self.entries.append(self._with_files(entry, place, place.folder, declared, own))

    def _with_files(
        self, entry: dict[str, Any], place: _Place, folder: Path, declared: DeclaredFiles, own: Iterable[Path]
    ) -> dict[str, Any]:
        """Gives the entry with the manifest of its files, which lie in `folder`, if it has any."""
        if isinstance(entry.get(FILES), dict):
            return entry
        included = (*place.included, *includes(entry.get(FILES), place.folder, FILES))
        try:
            files = files_of_case(folder, declared, included, own)
        except InputError as error:
            raise InputError(f"the files of {entry.get('id')}: {error.message}") from error
        rest = {name: value for name, value in entry.items() if name != FILES}
        return rest | {FILES: self.uploads.add_case_files(files)} if files else rest

    def _add_model(self, kind: str, entry: dict[str, Any], place: _Place) -> None:
        folder = place.folder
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
        entry = {"id": model.stem} | entry | {name: self.uploads.add_file(path) for name, path in paths.items()}
        if kind == "pt2":
            own, declared = [*paths.values()], DeclaredFiles()
            if hooks := _hooks_of(model, entry.pop(HOOKS, None), folder):
                entry[HOOKS] = _source(hooks)
                own, declared = [*own, hooks], declared_files(entry[HOOKS], hooks.name)
            entry = self._with_files(entry, place, model.parent, declared, own)
        self.entries.append(entry)


def case_arguments(arguments: Iterable[str], include: Sequence[str] | None = None) -> CaseArguments:
    """Reads a command's case arguments: ids, globs, suites, case files, models, job files and folders."""
    found = CaseArguments()
    found.add_all(arguments, _Place(), includes(include, Path(), "--include"), "--include")
    return found


def _hooks_of(model: Path, named: Any, folder: Path) -> Path | None:
    """Finds the file with a .pt2's metric or quantizer: the one that a job file names, or the .py beside it."""
    if named:
        return folder / str(named)
    beside = model.with_suffix(".py")
    return beside if _is_file(beside) and defines_hooks(_source(beside)) else None


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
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
