"""Programs that this machine may lack: they come from conda-forge, or for root without micromamba from apt."""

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
    """Its package has the same name."""
    if not shutil.which(name) and shutil.which("micromamba"):
        return from_conda_forge(name) / name
    if not shutil.which(name):
        from_apt(name)
    return Path(shutil.which(name) or name)


def debian_program(name: str, package: str) -> Path:
    """For one that comes only from the machine or from apt."""
    if not shutil.which(name):
        from_apt(package)
    return Path(shutil.which(name) or name)


def from_conda_forge(package: str) -> Path:
    """The folder of its programs."""

    def install(entry: Path) -> None:
        _run("micromamba", "create", "--yes", "--prefix", entry / "env", "--channel", "conda-forge", package)

    return cached(CACHE / "programs" / package, install) / "env/bin"


def from_apt(package: str) -> None:
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise RuntimeError(f"the tests need {package}: install it, or run them where micromamba or apt can")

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
