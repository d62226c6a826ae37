"""A build's Python interpreter on this worker: its own, an engineer's, or one that uv sets up on first use."""

import os
import platform
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from uv import find_uv_bin

from hexrig.cache import cached
from hexrig.errors import LabError
from hexrig.sdks import installed_release
from hexrig.toolchain import Build, Progress
from hexrig.transport import Transport

# Releases before 1.6 accept any later torch, but work only with the one they were built against,
# and their QNN backend imports packages that they do not ask for.
TORCH_BY_SERIES = {"1.4": "2.13.0"}
UNDECLARED_REQUIREMENTS = ("py-cpuinfo", "requests")
SHOWN_ERROR_CHARS = 600


def interpreter(build: Build, cache: Path, service: Transport, on_progress: Callable[[Progress], None]) -> Path:
    if build.kind == "python":
        if not os.access(build.source, os.X_OK):
            raise LabError(f"the build {build.name}: {platform.node()} has no interpreter at {build.source}")
        return Path(build.source)
    if build.kind == "release" and build.source == installed_release():
        return Path(sys.executable)

    def install_into(folder: Path) -> None:
        on_progress(Progress(task=f"Installing ExecuTorch for the build {build.name} (several GB, once)"))
        requirement, version = f"executorch=={build.source}", build.source
        if build.wheel:
            wheel = folder / Path(build.source).name
            requirement, version = str(wheel), _wheel_version(wheel.name)
            service.download(build.wheel, wheel)
        torch = TORCH_BY_SERIES.get(".".join(version.split(".")[:2]))
        requirements = [requirement, f"torch=={torch}" if torch else "torch", *UNDECLARED_REQUIREMENTS]
        _uv("venv", "--python", sys.executable, str(folder / "env"))
        # Without bytecode, each start takes twice as long.
        _uv("pip", "install", "--python", str(folder / "env/bin/python"), "--compile-bytecode", *requirements)

    identity = f"wheel-{build.wheel.digest[:16]}" if build.wheel else f"executorch-{build.source}"
    return cached(cache / "builds" / f"{identity}-{sys.implementation.cache_tag}", install_into) / "env/bin/python"


def _wheel_version(file_name: str) -> str:
    try:
        return str(parse_wheel_filename(file_name)[1])
    except InvalidWheelFilename as error:
        raise LabError(str(error)) from error


def _uv(*arguments: str) -> None:
    done = subprocess.run([find_uv_bin(), "--quiet", *arguments], capture_output=True, text=True, check=False, cwd="/")
    if done.returncode:
        raise LabError(f"uv {' '.join(arguments)} failed: {' '.join(done.stderr.split())[-SHOWN_ERROR_CHARS:]}")
