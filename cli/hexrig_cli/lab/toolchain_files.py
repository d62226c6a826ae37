"""Looks into the folders and files that `hexrig toolchain add` is given."""

import os
import re
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hexrig.errors import InputError
from hexrig.toolchain import (
    BACKEND,
    HOST_LIBRARIES,
    OWN_RUNNER,
    RUNNER,
    executorch_wheel_version,
    runner_among,
    sdk_android_files,
)
from hexrig.values.sdks import RELEASE, bare_version, resolve_sdk
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig_cli.lab.binaries import X86_64, cpu_of
from hexrig_cli.lab.checkouts import Checkout

# Where an SDK folder states its version: Qualcomm's full SDK, and an unpacked wheel.
VERSION_FILES = ("sdk.yaml", "onnxruntime_qnn/build_and_package_info.py")
STATED_VERSION = re.compile(rf"^(?:qnn_)?version\s*[:=]\s*['\"]?({RELEASE.pattern})", re.MULTILINE)
# A build of hexrig's runner names ExecuTorch's checkout, and does so before its own source.
CMAKE_SOURCE = re.compile(r"^(?:EXECUTORCH_CHECKOUT:\w+|CMAKE_HOME_DIRECTORY:INTERNAL)=(.*)$", re.MULTILINE)
ANDROID_BUILD_FOLDERS = {OWN_RUNNER: ".", RUNNER: "examples/qualcomm/executor_runner", BACKEND: "backends/qualcomm"}
SDK_ANDROID_FILES = {name: path for arch in HTP_ARCH_BY_SOC.values() for name, path in sdk_android_files(arch).items()}
RUNTIME_VERSION = re.compile(rf"qnn-runtime-({RELEASE.pattern})")


@dataclass(frozen=True)
class SdkFolder:
    """A QNN SDK on this machine, with its version and the files that phones need from it."""

    root: Path
    version: str
    android_files: dict[str, Path]

    @classmethod
    def at(cls, folder: Path, given_version: str | None) -> "SdkFolder":
        """Checks that a folder holds an SDK, and reads its version, which must agree with one that was given."""
        root = folder.expanduser().absolute()
        if not (root / HOST_LIBRARIES / "libQnnHtp.so").is_file():
            raise InputError(f"{root} is no QNN SDK: it lacks {HOST_LIBRARIES}/libQnnHtp.so", "--sdk-root")
        if (cpu := cpu_of(root / HOST_LIBRARIES / "libQnnHtp.so")) not in (X86_64, None):
            raise InputError(
                f"{HOST_LIBRARIES}/libQnnHtp.so is built for {cpu}, but workers need {X86_64}", "--sdk-root"
            )
        wanted = {name: root / path for name, path in SDK_ANDROID_FILES.items()}
        return cls(root, _sdk_version(root, given_version), {n: path for n, path in wanted.items() if path.is_file()})


def _sdk_version(root: Path, given: str | None) -> str:
    texts = [
        (root / name).read_text("utf-8-sig", errors="replace") for name in VERSION_FILES if (root / name).is_file()
    ]
    given = given and bare_version(given)
    stated = next((match[1] for text in texts if (match := STATED_VERSION.search(text))), None)
    if stated and given and not f"{stated}.".startswith(f"{given}.") and not given.startswith(f"{stated}."):
        raise InputError(f"{root} says that it is SDK {stated}, not {given}", "--sdk")
    if match := RELEASE.search(stated or given or root.name):
        return match[0]
    raise InputError(f"{root} has no sdk.yaml to tell its version; give it in full, as in --sdk 2.37.0")


def sdk_for_runtime(archive: str, given: str | None, known: Collection[str]) -> tuple[str, str | None]:
    """Picks the known SDK that a `qnn-runtime` archive goes with. It adds a warning unless their versions are equal."""
    stated = next(reversed(RUNTIME_VERSION.findall(archive)), None)
    if stated is None:
        if given is None:
            raise InputError(
                "its name is not qnn-runtime-VERSION.aar, so name its SDK with --sdk", "--android-libraries"
            )
        version = resolve_sdk(given, known)
        return (
            version,
            f"The archive's name states no version, so its libraries are taken to be those of SDK {version}.",
        )
    series = stated.rpartition(".")[0]
    version = resolve_sdk(given or (stated if stated in known else series), known)
    if version.rpartition(".")[0] != series:
        raise InputError(f"the libraries of qnn-runtime {stated} do not go with SDK {version}", "--android-libraries")
    warning = f"Phones will run the libraries of qnn-runtime {stated}, and their results will name SDK {version}."
    return version, None if version == stated else warning


def interpreter_in(path: Path, option: str) -> Path:
    """Gives the Python interpreter that a path names: itself, or that of a virtual environment."""
    # Links are not followed: a virtual environment's interpreter is a link out of it.
    path = path.expanduser().absolute()
    python = path / "bin" / "python" if path.is_dir() else path
    if not (python.is_file() and os.access(python, os.X_OK)):
        raise InputError(f"there is no Python interpreter at {python}", option)
    return python


def wheel_version(path: Path, option: str) -> str:
    """Checks that a file is a wheel of ExecuTorch, and gives its version."""
    if (version := executorch_wheel_version(path.name)) is None:
        raise InputError(f"{path} is neither a version such as 1.6.0 nor a wheel of ExecuTorch", option)
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a readable wheel of ExecuTorch", option)
    return version


def android_build_files(folder: Path) -> dict[str, Path]:
    """Finds a runner and the backend in ExecuTorch's build-android, or in a folder that holds just these files.

    Where there are both runners, it takes hexrig's.
    """
    root = folder.expanduser()
    places = ((name, root / each / name) for name, usual in ANDROID_BUILD_FOLDERS.items() for each in (".", usual))
    found = {name: place for name, place in places if place.is_file()}
    if (runner := runner_among(found)) is None:
        usual = f"{ANDROID_BUILD_FOLDERS[RUNNER]}/{RUNNER}"
        raise InputError(f"{folder} has neither {OWN_RUNNER} nor {usual}", "--android-build")
    if BACKEND not in found:
        raise InputError(f"{folder} has no {ANDROID_BUILD_FOLDERS[BACKEND]}/{BACKEND}", "--android-build")
    return {name: found[name] for name in (runner, BACKEND)}


def runner_commit(folder: Path) -> str | None:
    """Gives the commit that a build-android's sources are at, unless they have moved since the runner was built."""
    cache = folder.expanduser() / "CMakeCache.txt"
    source = CMAKE_SOURCE.search(cache.read_text(errors="replace")) if cache.is_file() else None
    runner, _ = android_build_files(folder).values()
    return Checkout(Path(source[1])).commit_since(runner.stat().st_mtime) if source and source[1] else None
