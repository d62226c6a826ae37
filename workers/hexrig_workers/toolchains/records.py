"""Checks unpacked wheels against the lists of files that they came with."""

import base64
import csv
from pathlib import Path

from hexrig.runtime.transport import blob_of


def has_recorded_files(folder: Path, by_content: bool) -> bool:
    """Tells whether a folder holds wheels, and every file that their RECORDs name; by its size, or its content too."""
    records = list(folder.glob("*.dist-info/RECORD"))
    try:
        rows = [row for record in records for row in csv.reader(record.read_text(encoding="utf-8").splitlines())]
        listed = [(name, digest, int(size)) for name, digest, size in rows if size and not _is_rewritten(name)]
        return bool(listed) and all(
            _matches(folder / name, digest if by_content else "", size) for name, digest, size in listed
        )
    except (FileNotFoundError, NotADirectoryError, ValueError, csv.Error):
        return False


def _is_rewritten(name: str) -> bool:
    """Tells whether installing may change a file: a script, which lies outside the folder, or the RECORD itself."""
    return name.startswith("..") or name.endswith(".dist-info/RECORD")


def _matches(path: Path, digest: str, size: int) -> bool:
    algorithm, _, encoded = digest.partition("=")
    if path.stat().st_size != size:
        return False
    return algorithm != "sha256" or base64.urlsafe_b64decode(f"{encoded}==").hex() == blob_of(path).digest
