"""Keeps the runners and their libraries on one phone.

Each toolchain is pushed once, hashed again only when in doubt, and evicted when storage runs short.
"""

import logging
from collections.abc import Collection, Mapping

from hexrig.record import digest_of
from hexrig.toolchain import runner_among
from hexrig_agent import scripts, transfer
from hexrig_agent.adb import Link, PhoneError
from hexrig_agent.fitness import MB
from hexrig_agent.transfer import HostFile

KEY_CHARS = 16

log = logging.getLogger(__name__)


def folder_of(files: Mapping[str, HostFile]) -> str:
    """Names the folder on the phone for a toolchain, after its files' names and digests."""
    key = digest_of({name: file.blob.digest for name, file in files.items()})[:KEY_CHARS]
    return f"{scripts.TOOLCHAINS}/{key}"


def runner_of(names: Collection[str]) -> str:
    """Names the runner of a toolchain with these files. It raises PhoneError if there is none, or a name is unsafe."""
    if (runner := runner_among(names)) is None:
        raise PhoneError("the build has no runner: register one with `hexrig toolchain add --android-build DIR`")
    for name in names:
        if not name or name.startswith(".") or not name.isprintable() or {"/", "\\"} & set(name):
            raise PhoneError(f"the toolchain's file name {name!r} is not a plain one")
    return runner


class Toolchains:
    """Installs and evicts one phone's toolchains, and remembers which of them it has checked."""

    def __init__(self, reserve_bytes: int = 0) -> None:
        self._reserve_bytes = reserve_bytes
        self._trusted: set[str] = set()

    def install(
        self, link: Link, files: Mapping[str, HostFile], present: Collection[str], free: int | None, cell_bytes: int
    ) -> None:
        """Pushes the toolchain's missing or damaged files, and makes room for a cell of `cell_bytes`.

        `present` names the files that are in its folder now, and `free` is the phone's free storage.
        """
        folder = folder_of(files)
        is_whole = folder in self._trusted and set(files) <= set(present)
        stale = {} if is_whole else {name: files[name] for name in transfer.differing(link, folder, files)}
        needed = cell_bytes + sum(file.blob.size for file in stale.values())
        if free is not None and free < needed + self._reserve_bytes:
            free = self.evict(link, needed, keep=folder)
        if free is not None and free < needed:
            raise PhoneError(f"the storage of {link.serial} is full: {free / MB:.1f} MB of {needed / MB:.1f} are free")
        if stale:
            link.shell(f"making {folder}", scripts.open_incoming(folder))
            transfer.push_incoming(link, folder, stale)
            link.shell(f"renaming files in {folder}", scripts.accept_incoming(folder))
        self._trusted.add(folder)

    def evict(self, link: Link, needed: int = 0, keep: str | None = None) -> int | None:
        """Removes the least recently used toolchains until the reserve and `needed` are free; gives the free bytes.

        Without one to `keep`, the latest stays: on a phone that is full of other things, it would only come back.
        """
        free, names = scripts.parse_stock(link.shell("listing toolchains", scripts.LIST_TOOLCHAINS))
        oldest_first = [f"{scripts.TOOLCHAINS}/{name}" for name in names]
        for folder in [each for each in oldest_first if each != keep] if keep else oldest_first[:-1]:
            if free is None or free >= needed + self._reserve_bytes:
                break
            log.info("%s: evicting %s", link.serial, folder)
            free, _ = scripts.parse_stock(link.shell("evicting a toolchain", scripts.evict(folder)))
        return free

    def doubt(self) -> None:
        """Forgets which toolchains were checked, so that each is hashed again before its next use."""
        self._trusted.clear()
