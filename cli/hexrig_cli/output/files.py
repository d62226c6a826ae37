"""Writes the files that a command leaves for other programs. The path `-` is stdout."""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, TypeVar

from hexrig.errors import InputError

STDOUT = Path("-")

Form = TypeVar("Form", bound=str)


def check_writable(*paths: Path | None) -> None:
    """Refuses a path that cannot be written.

    Call it before the work, so that an hour's results are not lost to a typo.
    """
    for path in paths:
        if path is None or path == STDOUT:
            continue
        existing = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
        if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
            raise InputError(f"can't write {path}: {existing} is in the way, or is read-only")


def asked_for(paths: Mapping[Form, Path | None]) -> dict[Form, Path]:
    """Picks the reports that were asked for, and checks that each has a writable path of its own."""
    given = {form: path for form, path in paths.items() if path is not None}
    check_writable(*given.values())
    first_to: dict[Path, Form] = {}
    for form, path in given.items():
        if (first := first_to.setdefault(path.absolute(), form)) != form and not path.is_char_device():
            raise InputError(f"--{first} and --{form} would both be written to {path}")
    return given


def write_text(path: Path, text: str) -> None:
    """Writes text as UTF-8, to a file whose folders it makes or to stdout."""
    if path == STDOUT:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from error


def write_json(path: Path, value: object) -> None:
    """Writes a value as indented JSON, to a file or to stdout."""
    write_text(path, json.dumps(value, indent=2) + "\n")


def check_unused(path: Path) -> None:
    """Refuses a place for an archive or a folder that holds something already."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already; name another place with --output")


def write_archive(path: Path, download: Callable[[IO[bytes]], None]) -> None:
    """Writes the zip archive that `download` gives as a .zip, or else unpacks it into a folder."""
    with tempfile.TemporaryFile() as archive:
        try:
            download(archive)
            if path.suffix.lower() == ".zip":
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(archive, file)
            else:
                zipfile.ZipFile(archive).extractall(path)
        except OSError as error:
            raise InputError(f"can't write {path}: {error.strerror}") from error
