"""The cache of SDKs and environments, which several homes and processes may share.

An entry is immutable, locked while it is built, and marked complete last. One that is checked also has a list of its
files, and is built again once a file differs from that list.
"""

import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock, Timeout

from hexrig.runtime.transport import blob_of

COMPLETE_MARK = ".complete"
FILE_LIST = ".files.json"

log = logging.getLogger(__name__)


def cached(entry: Path, build: Callable[[Path], None], looks_whole: Callable[[Path], bool] | None = None) -> Path:
    """Gives the folder `entry`, after `build` has filled it if nobody had.

    With `looks_whole`, the entry is checked, and built again if it is damaged. That function decides on an entry which
    has no list of its files, as those of release 0.1.0. An entry is built in place, because a virtual environment
    cannot be moved.
    """
    if (entry / COMPLETE_MARK).exists() and not (looks_whole and _damage_in(entry, looks_whole)):
        # For `evict_unused`. The cache may be read-only.
        with suppress(OSError):
            os.utime(entry / COMPLETE_MARK)
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with _lock(entry):
        if (entry / COMPLETE_MARK).exists() and looks_whole and (damage := _damage_in(entry, looks_whole)):
            log.warning("%s, so it is fetched again", damage)
            (entry / COMPLETE_MARK).unlink()
        if not (entry / COMPLETE_MARK).exists():
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            try:
                build(entry)
                if looks_whole:
                    _list_files(entry)
            except BaseException:
                shutil.rmtree(entry, ignore_errors=True)
                raise
            (entry / COMPLETE_MARK).touch()
    return entry


def damage_in(entry: Path) -> str | None:
    """Says what has happened to a checked entry since `cached` gave it, or gives None if it is still whole."""
    # Only an entry that is read-only can still lack its list.
    return _damage_in(entry, lambda _: entry.exists() and not os.access(entry, os.W_OK))


def evict_unused(entries: Iterable[Path], unused_s: float) -> None:
    """Removes those of these entries that nobody has asked for in `unused_s`, unless they are locked."""
    for entry in entries:
        with suppress(FileNotFoundError, Timeout):
            if time.time() - (entry / COMPLETE_MARK).stat().st_mtime > unused_s:
                with _lock(entry).acquire(blocking=False):
                    (entry / COMPLETE_MARK).unlink()
                    shutil.rmtree(entry, ignore_errors=True)


def _damage_in(entry: Path, looks_whole: Callable[[Path], bool]) -> str | None:
    """Compares an entry with its list. Only a file whose time has changed is read, since a build has gigabytes."""
    try:
        listed = json.loads((entry / FILE_LIST).read_bytes())
    except (FileNotFoundError, ValueError):
        if not looks_whole(entry):
            return f"{entry} is damaged"
        if os.access(entry, os.W_OK):
            with suppress(OSError):
                _list_files(entry)
        return None
    for name, (size, modified_ns, digest) in listed.items():
        try:
            status = os.lstat(path := f"{entry}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            return f"{entry} has lost {name}"
        is_touched = digest and status.st_mtime_ns != modified_ns
        if status.st_size != size or (is_touched and _digest(path, status.st_ctime_ns) != digest):
            return f"{entry} has a damaged {name}"
    return None


def _list_files(entry: Path) -> None:
    listed = {}
    for folder, subfolders, names in os.walk(entry):
        # Python writes bytecode anew when it needs to.
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for path in (Path(folder, name) for name in (*names, *subfolders)):
            name = str(path.relative_to(entry))
            if (path.is_symlink() or path.is_file()) and not name.startswith((COMPLETE_MARK, FILE_LIST)):
                status = path.lstat()
                listed[name] = (status.st_size, status.st_mtime_ns, None if path.is_symlink() else blob_of(path).digest)
    partial = entry / f"{FILE_LIST}.{time.monotonic_ns()}"
    partial.write_text(json.dumps(listed))
    partial.replace(entry / FILE_LIST)


@lru_cache(maxsize=100_000)
def _digest(path: str, _changed_ns: int) -> str:
    return blob_of(Path(path)).digest


def _lock(entry: Path) -> FileLock:
    return FileLock(entry.with_name(f"{entry.name}.lock"))
