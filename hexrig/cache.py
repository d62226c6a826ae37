"""The cache of SDKs and environments, which several homes and processes may share.

An entry is immutable, locked while it is built, and marked complete last.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

COMPLETE_MARK = ".complete"


def cached(entry: Path, build: Callable[[Path], None]) -> Path:
    """Return the folder `entry`, after `build` has filled it if nobody had.

    It is built in place, because a virtual environment cannot be moved.
    """
    if (entry / COMPLETE_MARK).exists():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_name(f"{entry.name}.lock")):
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
