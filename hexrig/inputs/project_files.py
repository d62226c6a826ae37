"""Finds the files that a case's `files` and `--include` name, in the case's folder."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from hexrig.errors import InputError, unknown_value
from hexrig.files import check_path, check_totals

# Left out of a folder or a glob, but taken where an entry names them.
LEFT_OUT = {
    *(".git", ".hg", ".svn", ".env", ".DS_Store", "Thumbs.db", "CACHEDIR.TAG"),
    *("__pycache__", ".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".ipynb_checkpoints", ".tox"),
    "node_modules",
}
# A folder that holds one of these is an environment or a cache, whatever its name.
MARKS_OF_LEFT_OUT_FOLDERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
MAX_LFS_POINTER_BYTES = 200


class NoMatchError(InputError):
    """An entry names no file in the case's folder."""


def project_files(folder: Path, entries: Iterable[str], without: Iterable[Path] = ()) -> dict[str, Path]:
    """Gives the files that folders, files and globs name, by their paths from `folder`.

    It refuses what leaves the folder, and stops as soon as it is past a limit, before any large file is read.
    """
    root, skipped = folder.resolve(), {path.name for path in without if path.parent.resolve() == folder.resolve()}
    found: dict[str, Path] = {}
    size = 0
    for entry in entries:
        is_empty = True
        try:
            for path in _files_of(root, entry):
                is_empty = False
                if (name := path.relative_to(root).as_posix()) not in found and name not in skipped:
                    check_path(name)
                    found[name] = path
                    size += _checked_size(path, name)
                    check_totals(len(found), size)
        except OSError as error:
            raise InputError(f"can't read {error.filename}: {error.strerror}") from error
        if is_empty:
            raise NoMatchError(_no_match(root, entry))
    return dict(sorted(found.items()))


def _files_of(root: Path, entry: str) -> Iterator[Path]:
    for match in _matching(root, root, _parts(root, entry), ()):
        yield from _below(root, match, ())


def _parts(root: Path, entry: str) -> list[str]:
    if not entry.strip() or "\0" in entry:
        raise NoMatchError(f"{entry!r} is no path")
    path = Path(os.path.normpath(root / entry.strip().replace("\\", "/")))
    if not path.is_relative_to(root) or entry.strip().startswith("~"):
        raise NoMatchError(f"{entry!r} leaves the case's folder, {root}; move the case file up to a folder that has it")
    return list(path.relative_to(root).parts)


def _matching(root: Path, path: Path, parts: list[str], above: tuple[Path, ...]) -> Iterator[Path]:
    """Yields what the parts of a glob match below a path. `glob` would search the folders that are left out."""
    if not parts or parts == ["**"]:
        yield path
    elif os.path.lexists(path / parts[0]):
        yield from _matching(root, _inside(root, path / parts[0]), parts[1:], above)
    elif parts[0] == "**" and path.is_dir():
        yield from _matching(root, path, parts[1:], above)
        for child in _children(path, above):
            if child.is_dir():
                yield from _matching(root, _inside(root, child), parts, (*above, path.resolve()))
    elif path.is_dir():
        for child in _children(path, above):
            if fnmatchcase(child.name, parts[0]):
                yield from _matching(root, _inside(root, child), parts[1:], above)


def _below(root: Path, path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if path.is_dir():
        for child in _children(path, above):
            yield from _below(root, _inside(root, child), (*above, path.resolve()) if child.is_dir() else above)
    elif path.is_file():
        yield path


def _children(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if above and folder.resolve() in above:
        raise InputError(f"the link {folder} leads to a folder that holds it")
    for child in folder.iterdir():
        if child.name in LEFT_OUT or child.suffix == ".pyc":
            continue
        if not (child.is_dir() and any((child / mark).exists() for mark in MARKS_OF_LEFT_OUT_FOLDERS)):
            yield child


def _inside(root: Path, path: Path) -> Path:
    """Gives the path back, unless it is a link that leads out of the folder or to nothing."""
    if path.is_symlink():
        name, target = path.relative_to(root), Path(os.path.realpath(path))
        if not target.is_relative_to(root):
            raise InputError(f"{name} is a link to {target}, which leaves the case's folder; put a copy in its place")
        if not path.exists():
            raise InputError(f"{name} is a link to {path.readlink()}, which is not there")
    return path


def _checked_size(path: Path, name: str) -> int:
    size = path.stat().st_size
    if len(LFS_POINTER) < size <= MAX_LFS_POINTER_BYTES and path.read_bytes().startswith(LFS_POINTER):
        raise InputError(f"{name} is a pointer of Git LFS, not the file; run `git lfs pull`")
    return size


def _no_match(root: Path, entry: str) -> str:
    path = root.joinpath(*_parts(root, entry))
    if path.exists() or not set(entry).isdisjoint("*?[") or not path.parent.is_dir():
        return f"{entry!r} matches no file in {root}"
    names = (str(each.relative_to(root)) for each in _children(path.parent, ()))
    return f"in {root}: {unknown_value('file or folder', entry, sorted(names))}"
