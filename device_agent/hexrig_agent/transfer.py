"""Copies files to and from a phone and checks their hashes, since adb can lose part of one without an error."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hexrig.observation import Blob
from hexrig.runtime.transport import blob_of
from hexrig_agent import scripts
from hexrig_agent.adb import Link, PhoneError

# Far below what any phone's storage and CPU manage.
MIN_HASHED_BYTES_PER_S = 4 * 1024 * 1024


@dataclass(frozen=True)
class HostFile:
    """An artifact, and where it is on the agent's host."""

    blob: Blob
    path: Path

    @classmethod
    def at(cls, path: Path) -> "HostFile":
        """Describes the file at this path, by hashing it."""
        return cls(blob_of(path), path)


def push_incoming(link: Link, folder: str, files: Mapping[str, HostFile]) -> None:
    """Pushes files to their temporary place in a folder, and checks them there."""
    incoming = f"{folder}/{scripts.INCOMING}"
    link.push({name: file.path for name, file in files.items()}, incoming)
    if damaged := differing(link, incoming, files):
        raise PhoneError(f"{', '.join(damaged)} arrived damaged on {link.serial}")


def inspect(link: Link, folder: str, total_bytes: int) -> tuple[dict[str, int], dict[str, str]]:
    """Gives the sizes and the digests of the files in a folder on the phone."""
    takes_s = total_bytes / MIN_HASHED_BYTES_PER_S
    output = link.shell(f"hashing {folder}", scripts.list_sizes_and_digests(folder), takes_s)
    sizes, digests = map(scripts.parse_listing, output.partition(b"\n\n")[::2])
    return {name: int(size) for name, size in sizes.items()}, digests


def collect(
    link: Link, folder: str, sizes: Mapping[str, int], digests: Mapping[str, str], into: Path
) -> dict[str, HostFile]:
    """Pulls the files that `sizes` names, and checks each against its size and digest."""
    files = {}
    for name, size in sizes.items():
        link.pull(f"{folder}/{name}", into / name, size)
        files[name] = HostFile.at(into / name)
        if (files[name].blob.digest, files[name].blob.size) != (digests.get(name), size):
            raise PhoneError(f"{name} arrived damaged from {link.serial}")
    return files


def differing(link: Link, folder: str, files: Mapping[str, HostFile]) -> list[str]:
    """Names the files that are missing from a folder on the phone, or differ there from the host's."""
    digests = _digests(link, folder, sum(file.blob.size for file in files.values()))
    return [name for name, file in files.items() if digests.get(name) != file.blob.digest]


def _digests(link: Link, folder: str, total_bytes: int) -> dict[str, str]:
    takes_s = total_bytes / MIN_HASHED_BYTES_PER_S
    return scripts.parse_listing(link.shell(f"hashing {folder}", scripts.list_digests(folder), takes_s))
