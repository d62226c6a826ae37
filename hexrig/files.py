"""A case's files: the manifest that lists them, their limits, and how small and large ones travel."""

import json
import os
from collections.abc import Iterable, Iterator
from math import ceil
from pathlib import Path, PurePosixPath
from typing import IO

from pydantic import Base64Bytes, Field, ValidationError

from hexrig.case import Case, ExportedCase, SourceCase
from hexrig.errors import InputError
from hexrig.observation import Blob
from hexrig.record import Digest, Record, field_errors

MAX_FILES = 20_000
MAX_BYTES = 8 * 2**30
MAX_MANIFEST_BYTES = 32 * 2**20
MAX_PATH_BYTES = 1024
MAX_NAME_BYTES = 255
MAX_PARCEL_BYTES = 8 * 2**20
MAX_PARCEL_FILES = 1000
MAX_SMALL_BYTES = 2**20
# Below this, the further requests of a direct transfer cost more than it saves.
MIN_DIRECT_BYTES = 8 * 2**20
CHUNK_BYTES = 2**20
# What a file, or a folder above it, takes on a disk beyond its bytes.
BLOCK_BYTES = 4096


class Manifest(Record):
    """Lists a case's files by their paths from its folder. It is an artifact itself, which the case's `files` names."""

    files: dict[str, Blob]

    def content(self) -> bytes:
        """Gives the manifest's file. The same files always give the same bytes, and so the same case."""
        return json.dumps(self.model_dump(), sort_keys=True, separators=(",", ":")).encode()

    def modules(self) -> dict[str, str]:
        """Gives each top-level module's folder: the case's own, `src`, or one that holds only packages."""
        top, paths = PurePosixPath(), [PurePosixPath(path) for path in self.files]
        sources = [path for path in paths if path.suffix == ".py"]
        packages = {path.parent for path in sources if path.stem == "__init__"} - {top}
        outermost = {package for package in packages if packages.isdisjoint(package.parents)}
        mixed = {folder for path in paths if outermost.isdisjoint(path.parents) for folder in path.parents}
        found = [(path.parts[0], top) for path in sources]
        found += [(path.parts[1], top / "src") for path in sources if path.parts[0] == "src"]
        found += [(package.name, package.parent) for package in sorted(outermost) if package.parent not in mixed]
        homes: dict[str, str] = {}
        for entry, folder in found:
            if (name := entry.removesuffix(".py")).isidentifier() and not name.startswith("__"):
                homes.setdefault(name, str(folder))
        return homes

    @property
    def size(self) -> int:
        """The bytes of all its files."""
        return sum(blob.size for blob in self.files.values())

    @property
    def disk_mb(self) -> int:
        """The most room that its files take once they are laid out."""
        return ceil((self.size + BLOCK_BYTES * sum(1 + path.count("/") for path in self.files)) / 2**20)


class BlobList(Record):
    """Names files by digest and size, to ask which the service lacks or to fetch them together."""

    blobs: list[Blob] = Field(max_length=MAX_FILES)


class Parcel(Record):
    """The contents of small files by their digests, which would otherwise cost a request each."""

    contents: dict[Digest, Base64Bytes] = Field(max_length=MAX_PARCEL_FILES)


class DirectUpload(Record):
    """Where to PUT a file, without a token, and the ticket with which the service is then asked to store it."""

    url: str
    ticket: str


def check_digest(digest: str, actual: str) -> None:
    """Refuses a content whose actual SHA-256 is not the one under which it was sent."""
    if actual != digest:
        raise InputError(f"the content's SHA-256 is {actual}, not {digest}")


def manifest_of(case: Case) -> Blob | None:
    """Gives the artifact that lists a case's files, or None if it has none."""
    return case.files if isinstance(case, SourceCase | ExportedCase) else None


def read_manifest(file: Path | IO[bytes]) -> Manifest:
    """Reads a manifest's file, and refuses one that is over a limit or has a path that can't be laid out."""
    if isinstance(file, Path):
        with file.open("rb") as opened:
            return read_manifest(opened)
    if os.fstat(file.fileno()).st_size > MAX_MANIFEST_BYTES:
        raise InputError(f"a manifest has {MAX_MANIFEST_BYTES // 2**20} MB at most")
    try:
        manifest = Manifest.model_validate_json(file.read())
    except ValidationError as error:
        form = '{"files": {PATH: {"digest": SHA256, "size": BYTES}}}'
        raise InputError(f"this is no manifest, of the form {form}: {field_errors(error.errors())[0]}") from error
    check_totals(len(manifest.files), manifest.size)
    for name in manifest.files:
        check_path(name)
        folder = name
        while folder := folder.rpartition("/")[0]:
            if folder in manifest.files:
                raise InputError(f"{folder!r} is both a file and a folder")
    return manifest


def check_totals(count: int, size: int) -> None:
    """Refuses more files or bytes than a case may have."""
    if count > MAX_FILES:
        raise InputError(f"there are more than {MAX_FILES:,} files, which is the limit for a case")
    if size > MAX_BYTES:
        raise InputError(f"the files have more than {MAX_BYTES // 2**30} GB, which is the limit for a case")


def check_path(path: str) -> None:
    """Refuses a path that leaves the case's folder, or that a worker or an unzipped repro could not have."""
    parts = path.split("/")
    if path.startswith("/") or ".." in parts:
        raise InputError(f"{path!r} leaves the case's folder")
    if "" in parts or "." in parts:
        raise InputError(f"{path!r} is not a plain path, such as mynet/layers.py")
    if any(letter == "\\" or letter < " " or "\ud800" <= letter <= "\udfff" for letter in path):
        raise InputError(f"{path!r} has a backslash, a control character or a byte that is not UTF-8; rename it")
    if len(path.encode()) > MAX_PATH_BYTES or any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
        raise InputError(f"{path[:80]!r}… is too long: a path has {MAX_PATH_BYTES:,} bytes, a name {MAX_NAME_BYTES}")


def in_parcels(blobs: Iterable[Blob]) -> Iterator[list[Blob]]:
    """Groups files for sending: small ones together, and each large one alone, to be streamed."""
    parcel: list[Blob] = []
    size = 0
    for blob in blobs:
        if blob.size > MAX_SMALL_BYTES:
            yield [blob]
            continue
        if len(parcel) == MAX_PARCEL_FILES or size + blob.size > MAX_PARCEL_BYTES:
            yield parcel
            parcel, size = [], 0
        parcel.append(blob)
        size += blob.size
    if parcel:
        yield parcel
