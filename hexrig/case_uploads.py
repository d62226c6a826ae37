"""Checks that an uploaded file is what its case says, without torch and without unpickling anything."""

import zipfile
from collections.abc import Callable
from pathlib import Path

from hexrig.errors import InputError

MAX_UPLOAD_BYTES = 2 * 2**30
UPLOAD_LIMIT = f"{MAX_UPLOAD_BYTES // 2**30} GB ({MAX_UPLOAD_BYTES:,} bytes)"
PTE_IDENTIFIER_AT = slice(4, 6)


def check_upload(field: str, path: Path) -> None:
    """`field` is the case's field that names the file."""
    if (size := path.stat().st_size) > MAX_UPLOAD_BYTES:
        raise InputError(f"it has {size:,} bytes, and the limit is {UPLOAD_LIMIT}", field)
    if fault := _CHECKS.get(field, _npz_fault)(path):
        raise InputError(fault, field)


def _members(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return []


def _pt2_fault(path: Path) -> str | None:
    if any(
        name.rpartition("/")[2] in ("archive_format", "serialized_exported_program.json") for name in _members(path)
    ):
        return None
    return "this is not a whole .pt2 archive; write one with torch.export.save (torch.save writes another format)"


def _pte_fault(path: Path) -> str | None:
    with path.open("rb") as file:
        is_program = file.read(PTE_IDENTIFIER_AT.stop)[PTE_IDENTIFIER_AT] == b"ET"
    return None if is_program else "this is not an ExecuTorch program (.pte)"


def _npz_fault(path: Path) -> str | None:
    names = _members(path)
    if names and all(name.endswith(".npy") for name in names):
        return None
    return "this is not a whole .npz archive of arrays; write one with numpy.savez"


_CHECKS: dict[str, Callable[[Path], str | None]] = {"pt2": _pt2_fault, "pte": _pte_fault}
