"""Checks that an uploaded file is what it is said to be, without torch and without unpacking or unpickling anything."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable
from email import message_from_bytes
from pathlib import Path
from typing import IO

from packaging.requirements import InvalidRequirement, Requirement

from hexrig.errors import InputError

MAX_UPLOAD_BYTES = 8 * 2**30
MAX_UNPACKED_BYTES = 8 * 2**30
# An archive's list of members is read whole. This holds over 100,000.
MAX_LISTING_BYTES = 16 * 2**20
MAX_METADATA_BYTES = 2**20
PTE_IDENTIFIER_AT = slice(4, 6)

Source = Path | IO[bytes]
"""A file by its path, or open and with a descriptor."""


def in_gigabytes(size: int) -> str:
    """Spells a limit in whole gigabytes, and in bytes."""
    return f"{size // 2**30} GB ({size:,} bytes)"


def check_upload(field: str, source: Source) -> None:
    """Refuses a file that is too large, or is not of its kind.

    `field` is the case's or build's field that names the file, and gives the kind.
    """
    with _opened(source) as file:
        size = file.seek(0, io.SEEK_END)
    if size > MAX_UPLOAD_BYTES:
        raise InputError(f"it has {size:,} bytes, and the limit is {in_gigabytes(MAX_UPLOAD_BYTES)}", field)
    try:
        fault = _CHECKS.get(field, _npz_fault)(source)
    except InputError as error:
        fault = error.message
    if fault:
        raise InputError(fault, field)


class _SmallReads(io.FileIO):
    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > MAX_LISTING_BYTES:
            raise InputError(f"its list of members is over the limit of {MAX_LISTING_BYTES // 2**20} MB")
        return super().read(size)


def _opened(source: Source) -> _SmallReads:
    file = _SmallReads(source) if isinstance(source, Path) else _SmallReads(source.fileno(), closefd=False)
    file.seek(0)
    return file


def _members(source: Source) -> list[str]:
    """Lists an archive's members, or none for another file. It refuses one that unpacks too large or elsewhere."""
    try:
        with _opened(source) as file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except InputError:
        raise
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return []
    if (size := sum(each.file_size for each in members)) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES // 2**30} GB")
    for name in (each.filename for each in members):
        if name.startswith(("/", "\\")) or ".." in re.split(r"[/\\]", name):
            raise InputError(f"its member {name!r} would be unpacked outside its folder")
    return [each.filename for each in members]


def wheel_requirements(source: Source) -> list[str]:
    """Reads the requirements from a wheel's metadata."""
    name = next((name for name in _members(source) if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)), "")
    try:
        with _opened(source) as wheel, zipfile.ZipFile(wheel) as archive, archive.open(name) as file:
            metadata = message_from_bytes(file.read(MAX_METADATA_BYTES))
    except (zipfile.BadZipFile, KeyError, NotImplementedError, RuntimeError, zlib.error) as error:
        raise InputError("this is not a whole wheel: its metadata cannot be read") from error
    return [str(each) for each in metadata.get_all("Requires-Dist", [])]


def _wheel_fault(source: Source) -> str | None:
    for text in wheel_requirements(source):
        try:
            if Requirement(text).url:
                return f"it requires {text!r}, and a worker installs only from its own package index"
        except InvalidRequirement:
            return f"it has the malformed requirement {text!r}"
    return None


def _pt2_fault(source: Source) -> str | None:
    if any(
        name.rpartition("/")[2] in ("archive_format", "serialized_exported_program.json") for name in _members(source)
    ):
        return None
    return "this is not a whole .pt2 archive; write one with torch.export.save (torch.save writes another format)"


def _pte_fault(source: Source) -> str | None:
    with _opened(source) as file:
        is_program = file.read(PTE_IDENTIFIER_AT.stop)[PTE_IDENTIFIER_AT] == b"ET"
    return None if is_program else "this is not an ExecuTorch program (.pte)"


def _npz_fault(source: Source) -> str | None:
    names = _members(source)
    if names and all(name.endswith(".npy") for name in names):
        return None
    return "this is not a whole .npz archive of arrays; write one with numpy.savez"


_CHECKS: dict[str, Callable[[Source], str | None]] = {"pt2": _pt2_fault, "pte": _pte_fault, "wheel": _wheel_fault}
