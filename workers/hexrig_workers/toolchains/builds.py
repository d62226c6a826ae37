"""Finds a build's Python on this worker: the worker's own, an engineer's, or one that uv sets up on first use."""

import functools
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from uv import find_uv_bin

from hexrig.errors import LabError
from hexrig.inputs.upload_checks import wheel_requirements
from hexrig.record import digest_of
from hexrig.runtime.cache import cached, evict_unused
from hexrig.runtime.transport import Transport
from hexrig.toolchain import Build, Progress, executorch_wheel_version
from hexrig.values.sdks import installed_release
from hexrig_workers.toolchains.linked_environments import Packages, empty_environment, link_other_packages
from hexrig_workers.toolchains.records import has_recorded_files

# Releases before 1.6 accept any later torch, but work only with the one they were built against,
# and their QNN backend imports packages that they do not ask for.
TORCH_BY_SERIES = {"1.4": "2.13.0"}
UNDECLARED_REQUIREMENTS = ("py-cpuinfo", "requests")
# ExecuTorch needs it through omegaconf, and it has no wheel.
SOURCE_ONLY_REQUIREMENTS = ("antlr4-python3-runtime==4.9.*",)
KEEP_UNUSED_WHEELS_S = 14 * 86_400
SHOWN_ERROR_CHARS = 600


def interpreter(build: Build, cache: Path, service: Transport, on_progress: Callable[[Progress], None]) -> Path:
    """Gives the path of the build's Python, after installing its environment in the cache if need be."""
    if build.kind == "python":
        if not os.access(build.source, os.X_OK):
            raise LabError(f"the build {build.name}: {platform.node()} has no interpreter at {build.source}")
        return Path(build.source)
    if build.kind == "release" and build.source == installed_release():
        return Path(sys.executable)

    def install_into(folder: Path) -> None:
        version = executorch_wheel_version(build.source) or build.source
        torch = TORCH_BY_SERIES.get(".".join(version.split(".")[:2]))
        others = [f"torch=={torch}" if torch else "torch", *UNDECLARED_REQUIREMENTS]
        wheel = folder / Path(build.source).name
        if build.wheel:
            evict_unused((cache / "builds").glob("wheel-*/"), KEEP_UNUSED_WHEELS_S)
            service.download(build.wheel, wheel)
        is_linked = build.wheel is not None and all(map(_is_installed, [*wheel_requirements(wheel), *others]))
        size = "" if is_linked else " (several GB, once)"
        on_progress(Progress(task=f"Installing ExecuTorch for the build {build.name}{size}"))
        packages = empty_environment(Path(sys.executable), folder / "env")
        install = ("pip", "install", "--python", str(folder / "env/bin/python"))
        if is_linked:
            run_uv(*install, "--no-deps", "--no-cache", str(wheel))
        elif build.wheel:
            # Building a package runs its code, and the wheel chooses the packages.
            run_uv(*install, *SOURCE_ONLY_REQUIREMENTS)
            run_uv(*install, "--no-build", str(wheel), *others)
        else:
            run_uv(*install, f"executorch=={version}", *others)
        compile_bytecode(packages)
        if is_linked:
            link_other_packages(Packages.of(Path(sys.executable)), packages)
        wheel.unlink(missing_ok=True)

    identity = f"wheel-{build.wheel.digest[:16]}-{_own_packages()}" if build.wheel else f"executorch-{build.source}"
    entry = cache / "builds" / f"{identity}-{sys.implementation.cache_tag}"
    return cached(entry, install_into, _looks_whole) / "env/bin/python"


def cache_entry_of(python: Path, cache: Path) -> Path | None:
    """Gives the entry of the cache that holds an interpreter, or None if it is installed elsewhere."""
    return next((folder for folder in python.parents if folder.parent == cache / "builds"), None)


def _looks_whole(entry: Path) -> bool:
    folders = list(entry.glob("env/lib/*/site-packages"))
    has_executorch = any(any(folder.glob("executorch-*.dist-info")) for folder in folders)
    has_python = (entry / "env/bin/python").exists()
    return has_python and has_executorch and all(has_recorded_files(folder, by_content=False) for folder in folders)


@functools.cache
def _own_packages() -> str:
    """Hashes the worker's own packages. A wheel's environment may link to them, and lasts no longer than they do."""
    return digest_of([sys.prefix, sorted(f"{each.name} {each.version}" for each in metadata.distributions())])[:8]


def _is_installed(text: str) -> bool:
    try:
        wanted = Requirement(text)
        if wanted.marker and not wanted.marker.evaluate({"extra": ""}):
            return True
        return wanted.specifier.contains(metadata.version(wanted.name), prereleases=True)
    except (InvalidRequirement, metadata.PackageNotFoundError):
        return False


def compile_bytecode(packages: Path) -> None:
    """Compiles the packages, which halves each start. uv would use the new interpreter, and so run a wheel's code."""
    command = [sys.executable, "-I", "-m", "compileall", "-qq", "-j0", str(packages)]
    subprocess.run(command, capture_output=True, check=False, cwd="/")


def run_uv(*arguments: str) -> None:
    """Runs uv, and raises LabError with the end of its message if it fails."""
    done = subprocess.run([find_uv_bin(), "--quiet", *arguments], capture_output=True, text=True, check=False, cwd="/")
    if done.returncode:
        raise LabError(f"uv {' '.join(arguments)} failed: {' '.join(done.stderr.split())[-SHOWN_ERROR_CHARS:]}")
