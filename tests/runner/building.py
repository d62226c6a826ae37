"""Builds hexrig's runner against wheels of ExecuTorch. Each build is made once for each state of its source."""

import hashlib
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from hexrig import __version__
from hexrig.record import digest_of
from hexrig.runtime.cache import cached
from hexrig_runner import SOURCE
from tests.servers.programs import CACHE, apt_program, can_use_apt, from_conda_forge, program

_INSTALLED = distribution("executorch")
WHEEL = Path(str(_INSTALLED.locate_file("executorch")))
EXECUTORCH_VERSION = _INSTALLED.version
# One unit without optimization compiles several times faster.
QUICKLY = {"CMAKE_BUILD_TYPE": "None", "CMAKE_UNITY_BUILD": "ON", "CMAKE_UNITY_BUILD_BATCH_SIZE": "0"}
APT_COMPILER, APT_QEMU = "aarch64-linux-gnu-g++", "qemu-aarch64"


@cache
def host_runner() -> Path:
    """Gives the runner for x86-64."""
    return _built(WHEEL, {"CMAKE_BUILD_TYPE": "Release"})


@cache
def sanitized_runner() -> Path:
    """Gives the runner for x86-64 with AddressSanitizer and UBSan, either of which ends it at its first finding."""
    # ExecuTorch's libraries have no type information for the check of vptr.
    flags = "-fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    return _built(WHEEL, QUICKLY | {"CMAKE_CXX_FLAGS": flags})


@cache
def aarch64_runner() -> Path:
    """Gives the runner for aarch64 Linux, whose wheel has no QNN backend."""
    compiler = _aarch64_compiler()
    target = {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": "aarch64", "CMAKE_CXX_COMPILER": str(compiler)}
    wheel = cached(CACHE / "runners" / f"executorch-{EXECUTORCH_VERSION}-aarch64", _fetch_aarch64_wheel)
    return _built(wheel / "executorch", QUICKLY | target)


def aarch64_emulator() -> list[str | Path]:
    """Gives the command that runs a program for aarch64, with the libraries of the compiler that built it."""
    if shutil.which(APT_QEMU) or can_use_apt():
        qemu = apt_program(APT_QEMU, "qemu-user")
    else:
        qemu = from_conda_forge("qemu-execve-aarch64") / "qemu-execve-aarch64"

    def folder_of(library: str) -> Path:
        found = subprocess.check_output([_aarch64_compiler(), f"-print-file-name={library}"], text=True)
        return Path(found.strip()).parent.resolve()

    loader, cpp = folder_of("ld-linux-aarch64.so.1"), folder_of("libstdc++.so.6")
    return [qemu, "-L", loader.parent, "-E", f"LD_LIBRARY_PATH={loader}:{cpp}"]


def _aarch64_compiler() -> Path:
    # conda-forge's takes several times the room, so it is only for a user who can't install the distribution's.
    if shutil.which(APT_COMPILER) or can_use_apt():
        return apt_program(APT_COMPILER, "g++-aarch64-linux-gnu")
    return from_conda_forge("gxx_linux-aarch64") / "aarch64-conda-linux-gnu-g++"


def _fetch_aarch64_wheel(entry: Path) -> None:
    wanted = f"executorch=={EXECUTORCH_VERSION.partition('+')[0]}"
    platform = ("--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_28_aarch64")
    _run(sys.executable, "-m", "pip", "download", wanted, "--no-deps", "--dest", entry, *platform)
    (wheel,) = entry.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        folders = ("executorch/include/", "executorch/lib/")
        archive.extractall(entry, [name for name in archive.namelist() if name.startswith(folders)])
    wheel.unlink()


def _built(wheel: Path, own_options: dict[str, str]) -> Path:
    # The binary finds ExecuTorch's libraries by the wheel's path, so that is part of the key too.
    options = own_options | {
        "EXECUTORCH_WHEEL": str(wheel),
        "HEXRIG_EXECUTORCH_VERSION": EXECUTORCH_VERSION,
        "HEXRIG_VERSION": __version__,
        "HEXRIG_WARNINGS_ARE_ERRORS": "ON",
    }
    sources = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in SOURCE.iterdir()}

    def build(entry: Path) -> None:
        cmake, headers = program("cmake"), from_conda_forge("nlohmann_json").with_name("include")
        definitions = [f"-D{name}={value}" for name, value in (options | {"JSON_INCLUDE": headers}).items()]
        _run(cmake, "-S", SOURCE, "-B", entry, *definitions)
        _run(cmake, "--build", entry, "--parallel", "2")

    return cached(CACHE / "runners" / digest_of([sources, options])[:16], build) / "hexrig_runner"


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"building the runner failed:\n{done.stdout}{done.stderr}")
