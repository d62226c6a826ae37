"""Copies files to and from a phone and checks their hashes, since adb can lose part of one without an error."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from hexrig.observation import Blob
from hexrig.runtime.transport import blob_of
from hexrig_agent import scripts
from hexrig_agent.adb import Link, PhoneError

# Far below what any phone's storage and CPU manage.
MIN_HASHED_BYTES_PER_S = 4 * 1024 * 1024
MIN_HASHED_FILES_PER_S = 200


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


def inspect(link: Link, folder: str, most_bytes: Iterable[int]) -> tuple[dict[str, int], dict[str, str]]:
    """Gives the sizes and digests of the files in a folder on the phone. Their largest sizes set the deadline."""
    output = link.shell(f"hashing {folder}", scripts.list_sizes_and_digests(folder), _hashing_s(most_bytes))
    sizes, digests = map(scripts.parse_listing, output.partition(b"\n\n")[::2])
    return {name: int(size) for name, size in sizes.items()}, digests


def collect(
    link: Link, folder: str, sizes: Mapping[str, int], digests: Mapping[str, str], into: Path
) -> dict[str, HostFile]:
    """Pulls the files that `sizes` names, and checks each against its size and digest."""
    link.pull(folder, sizes, into)
    files = {}
    for name, size in sizes.items():
        files[name] = HostFile.at(into / name)
        if (files[name].blob.digest, files[name].blob.size) != (digests.get(name), size):
            raise PhoneError(f"{name} arrived damaged from {link.serial}")
    return files


def differing(link: Link, folder: str, files: Mapping[str, HostFile]) -> list[str]:
    """Names the files that are missing from a folder on the phone, or differ there from the host's."""
    takes_s = _hashing_s(file.blob.size for file in files.values())
    digests = scripts.parse_listing(link.shell(f"hashing {folder}", scripts.list_digests(folder), takes_s))
    return [name for name, file in files.items() if digests.get(name) != file.blob.digest]


def _hashing_s(sizes: Iterable[int]) -> float:
    """Gives the longest that a phone may take to hash files of these sizes."""
    return sum(1 / MIN_HASHED_FILES_PER_S + size / MIN_HASHED_BYTES_PER_S for size in sizes)
