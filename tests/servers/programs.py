"""Programs that this machine may lack: they come from conda-forge, or for root from apt."""

import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from hexrig.runtime.cache import cached
from hexrig.runtime.settings import load_settings

# Read on import, before any test changes the environment.
CACHE = load_settings().cache


def program(name: str) -> Path:
    """Finds a program, after installing the package of the same name if need be."""
    if not shutil.which(name) and (shutil.which("micromamba") or not can_use_apt()):
        return from_conda_forge(name) / name
    return apt_program(name, name)


def apt_program(name: str, package: str) -> Path:
    """Finds a program on the machine, after installing its package by apt if need be."""
    if not shutil.which(name):
        from_apt(package)
    return Path(shutil.which(name) or name)


def can_use_apt() -> bool:
    return os.geteuid() == 0 and bool(shutil.which("apt-get"))


def from_conda_forge(package: str) -> Path:
    """Gives the folder of a package's programs, after installing it in the cache if need be."""

    def install(entry: Path) -> None:
        if not shutil.which("micromamba"):
            raise RuntimeError(f"the tests take {package} from conda-forge: put micromamba on the PATH")
        _run("micromamba", "create", "--yes", "--prefix", entry / "env", "--channel", "conda-forge", package)

    return cached(CACHE / "programs" / package, install) / "env/bin"


def from_apt(package: str) -> None:
    if not can_use_apt():
        raise RuntimeError(f"the tests need {package}: install it, or run them as root where there is apt")

    # apt fails where another test process is using it.
    (CACHE / "programs").mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "programs/apt.lock"):
        _run("apt-get", "update")
        _run("apt-get", "install", "--yes", "--no-install-recommends", package)


def _run(*command: str | Path) -> None:
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
