"""Files that a command writes for other programs."""

import json
import os
import sys
from pathlib import Path

from hexrig.errors import InputError

STDOUT = Path("-")


def check_writable(*paths: Path | None) -> None:
    """Before the work, so that an hour's results are not lost to a typo."""
    for path in paths:
        if path is None or path == STDOUT:
            continue
        existing = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
        if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
            raise InputError(f"can't write {path}: {existing} is in the way, or is read-only")


def write_text(path: Path, text: str) -> None:
    if path == STDOUT:
        sys.stdout.write(text)
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from error


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")
