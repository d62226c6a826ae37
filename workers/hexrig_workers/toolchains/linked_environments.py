"""Makes environments that have their own ExecuTorch and link to another's other packages, to spare a second torch."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hexrig.errors import LabError

BYTECODE = "__pycache__"
DESCRIBE_PACKAGES = """
import importlib.util, json, site, sys
spec = importlib.util.find_spec("executorch")
folders = [path for path in sys.path if path in site.getsitepackages()]
print(json.dumps([folders, spec and list(spec.submodule_search_locations)]))
"""


class Packages(NamedTuple):
    """The folders in which an interpreter has its packages, and its ExecuTorch."""

    folders: list[Path]
    executorch: list[Path]
    """It is a namespace package, and an editable install spreads it over several folders."""

    @classmethod
    def of(cls, python: Path) -> "Packages":
        """Asks an interpreter for its folders."""
        folders, executorch = json.loads(_run(python, "-c", DESCRIBE_PACKAGES).splitlines()[-1])
        return cls([*map(Path, folders)], [folder for folder in map(Path, executorch or ()) if folder.is_dir()])


def _run(python: Path, *arguments: str) -> str:
    try:
        return subprocess.run([python, "-I", *arguments], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise LabError(f"{python} does not run as a Python interpreter") from error


def empty_environment(python: Path, folder: Path) -> Path:
    """Makes a virtual environment without packages, and gives its site-packages folder."""
    _run(python, "-m", "venv", "--without-pip", str(folder))
    return next(folder.glob("lib/python*/site-packages"))


def link_other_packages(source: Packages, packages: Path) -> None:
    """Links each package of the source into `packages`, except ExecuTorch, hexrig and those already there."""
    for entry in (entry for folder in source.folders for entry in folder.iterdir()):
        is_left_out = entry.name == BYTECODE or any(name in entry.name for name in ("executorch", "hexrig"))
        if not (is_left_out or (packages / entry.name).exists()):
            (packages / entry.name).symlink_to(entry)


def patched_environment(python: Path, folder: Path, files: Mapping[PurePosixPath, bytes | None]) -> Path:
    """Makes an environment like `python`'s with these files of ExecuTorch replaced, and gives its interpreter.

    A file whose content is None is left out.
    """
    source, packages = Packages.of(python), empty_environment(python, folder)
    link_other_packages(source, packages)
    for entry in (entry for each in source.folders for entry in each.glob("executorch-*.dist-info")):
        if not (packages / entry.name).exists():
            (packages / entry.name).symlink_to(entry)
    _overlay(source.executorch, packages / "executorch", {path.parts: data for path, data in files.items()})
    return folder / "bin" / "python"


def _overlay(sources: list[Path], target: Path, files: Mapping[tuple[str, ...], bytes | None]) -> None:
    """Mirrors the sources as links, with the changed files in their place.

    Only the folders on the way to a changed file are real, so nothing is written through a link.
    """
    target.mkdir()
    names = {entry.name for source in sources for entry in source.iterdir()} | {parts[0] for parts in files}
    for name in names - {BYTECODE}:
        found = [source / name for source in sources if (source / name).exists()]
        folders = [each for each in found if each.is_dir()]
        below = {parts[1:]: data for parts, data in files.items() if parts[0] == name}
        if (data := below.pop((), None)) is not None:
            (target / name).write_bytes(data)
        elif below or len(folders) > 1:
            _overlay(folders, target / name, below)
        elif found and (name,) not in files:
            (target / name).symlink_to(found[0])
