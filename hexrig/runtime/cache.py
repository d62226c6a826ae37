"""The cache of SDKs and environments, which several homes and processes may share.

An entry is immutable, locked while it is built, and marked complete last.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

COMPLETE_MARK = ".complete"


def cached(entry: Path, build: Callable[[Path], None]) -> Path:
    """Gives the folder `entry`, after `build` has filled it if nobody had.

    It is built in place, because a virtual environment cannot be moved.
    """
    if (entry / COMPLETE_MARK).exists():
        # For `evict_unused`. The cache may be read-only.
        with suppress(OSError):
            os.utime(entry / COMPLETE_MARK)
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with _lock(entry):
        if not (entry / COMPLETE_MARK).exists():
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            try:
                build(entry)
            except BaseException:
                shutil.rmtree(entry, ignore_errors=True)
                raise
            (entry / COMPLETE_MARK).touch()
    return entry


def evict_unused(entries: Iterable[Path], unused_s: float) -> None:
    """Removes those of these entries that nobody has asked for in `unused_s`, unless they are locked."""
    for entry in entries:
        with suppress(FileNotFoundError, Timeout):
            if time.time() - (entry / COMPLETE_MARK).stat().st_mtime > unused_s:
                with _lock(entry).acquire(blocking=False):
                    (entry / COMPLETE_MARK).unlink()
                    shutil.rmtree(entry, ignore_errors=True)


def _lock(entry: Path) -> FileLock:
    return FileLock(entry.with_name(f"{entry.name}.lock"))
