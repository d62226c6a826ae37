"""Lists what confined code may read: the system's programs and libraries, and the packages of its interpreter."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hexrig_pipeline import FOLDER
from hexrig_pipeline.sandbox.landlock import LIST, READ, Rule

# Not all of /etc, which holds secrets, nor of /proc, which shows other processes' command lines.
SYSTEM_PATHS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store"),
    *("/etc/ld.so.cache", "/etc/localtime", "/etc/nsswitch.conf", "/etc/passwd", "/etc/group", "/etc/os-release"),
    *("/etc/mime.types", "/etc/ssl/certs", "/etc/ssl/openssl.cnf"),
    *("/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/version"),
    *("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm"),
)
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
# Not the whole prefix, which may be a project's folder or hold other environments.
PARTS_OF_A_PREFIX = ("bin", "include", "lib", "lib64", "share", "pyvenv.cfg")


def without(path: Path, hidden: list[Path]) -> Iterator[Rule]:
    """Gives rules for reading a path except what is hidden below it.

    A rule can only allow, so a folder that holds something hidden gets a rule for each of its other entries.
    """
    if path in hidden:
        return
    if not any(each.is_relative_to(path) for each in hidden):
        yield path, READ
        return
    yield path, LIST
    for entry in _entries(path):
        if not entry.is_symlink():
            yield from without(Path(entry), hidden)


@cache
def interpreter_paths() -> tuple[list[str], list[str]]:
    """Gives the paths that this interpreter imports from, and those to hide in them, such as a checkout's `.env`."""
    prefixes = {sys.prefix, sys.base_prefix}
    installed = [Path(prefix, part).resolve() for prefix in prefixes for part in PARTS_OF_A_PREFIX]
    folders = [Path(each) for each in sys.path if os.path.isabs(each)]  # noqa: PTH117
    projects = [project for folder in folders for project in _editable_projects(folder)]
    libraries = [Path(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each.startswith("/")]
    checkouts = _outside([*folders, *projects], installed)
    linked = [link for folder in folders for link in _links(folder)]
    found = [*installed, *checkouts, *_outside([*linked, *libraries, FOLDER], installed)]
    hidden = [entry.path for checkout in checkouts for entry in _entries(checkout) if entry.name.startswith(".")]
    return [*map(str, found)], hidden


def _outside(paths: list[Path], folders: list[Path]) -> set[Path]:
    return {path for path in map(Path.resolve, paths) if not any(map(path.is_relative_to, folders))}


def _editable_projects(folder: Path) -> Iterator[Path]:
    for note in folder.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError):
            if (origin := json.loads(note.read_bytes()))["dir_info"]["editable"]:
                yield Path(unquote(urlsplit(origin["url"]).path))


def _links(folder: Path, deep: bool = False) -> Iterator[Path]:
    """Finds links to another environment's packages, and a patched ExecuTorch's to the files that it leaves alone."""
    for entry in _entries(folder):
        if entry.is_symlink():
            yield Path(entry)
        elif (deep or entry.name == "executorch") and entry.is_dir():
            yield from _links(Path(entry), deep=True)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
