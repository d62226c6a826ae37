"""Files to and from a phone, checked by hash: adb itself can lose part of one without a word."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hexrig.observation import Blob
from hexrig.record import digest_of
from hexrig.transport import blob_of
from hexrig_agent import scripts
from hexrig_agent.adb import Link, PhoneError

# Far below what any phone's storage and CPU manage.
MIN_HASHED_BYTES_PER_S = 4 * 1024 * 1024
TOOLCHAIN_KEY_CHARS = 16


@dataclass(frozen=True)
class HostFile:
    """An artifact, and where it is on the agent's host."""

    blob: Blob
    path: Path

    @classmethod
    def at(cls, path: Path) -> "HostFile":
        return cls(blob_of(path), path)


def deliver(link: Link, folder: str, files: Mapping[str, HostFile]) -> None:
    """Push files into a folder. Each has its name there only once all of them are whole."""
    incoming = f"{folder}/{scripts.INCOMING}"
    link.shell(f"making {folder}", scripts.open_incoming(folder))
    for name, file in files.items():
        link.push(file.path, f"{incoming}/{name}")
    if damaged := _differing(link, incoming, files):
        raise PhoneError(f"{', '.join(damaged)} arrived damaged on {link.serial}")
    link.shell(f"renaming files in {folder}", scripts.accept_incoming(folder))


def collect(link: Link, folder: str, sizes: Mapping[str, int], into: Path) -> dict[str, HostFile]:
    """Pull the files that `sizes` names."""
    digests = _digests(link, folder, sum(sizes.values()))
    files = {}
    for name, size in sizes.items():
        link.pull(f"{folder}/{name}", into / name, size)
        files[name] = HostFile.at(into / name)
        if (files[name].blob.digest, files[name].blob.size) != (digests.get(name), size):
            raise PhoneError(f"{name} arrived damaged from {link.serial}")
    return files


class Toolchains:
    """The toolchains on one phone. Each is pushed once, and hashed again only when in doubt."""

    def __init__(self) -> None:
        self._trusted: set[str] = set()

    def install(self, link: Link, files: Mapping[str, HostFile]) -> str:
        """Return the phone's folder that holds these files."""
        key = digest_of({name: file.blob.digest for name, file in files.items()})[:TOOLCHAIN_KEY_CHARS]
        folder = f"{scripts.TOOLCHAINS}/{key}"
        if key in self._trusted:
            present = link.shell(f"listing {folder}", scripts.list_names(folder)).decode(errors="replace")
            if set(files) <= set(present.splitlines()):
                return folder
        if stale := _differing(link, folder, files):
            deliver(link, folder, {name: files[name] for name in stale})
        self._trusted.add(key)
        return folder

    def doubt(self) -> None:
        self._trusted.clear()


def _differing(link: Link, folder: str, files: Mapping[str, HostFile]) -> list[str]:
    digests = _digests(link, folder, sum(file.blob.size for file in files.values()))
    return [name for name, file in files.items() if digests.get(name) != file.blob.digest]


def _digests(link: Link, folder: str, total_bytes: int) -> dict[str, str]:
    takes_s = total_bytes / MIN_HASHED_BYTES_PER_S
    return scripts.parse_listing(link.shell(f"hashing {folder}", scripts.list_digests(folder), takes_s))
