"""Builds ExecuTorch's libraries and hexrig's runner for Android, after checking all that the build needs."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from hexrig import __version__
from hexrig.errors import InputError, LabError
from hexrig.toolchain import BACKEND
from hexrig.values.sdks import version_order
from hexrig_cli.output.terminal import say
from hexrig_runner import SOURCE

LEAST_CMAKE = (3, 24)
NDK_TOOLCHAIN = "build/cmake/android.toolchain.cmake"
NDK_COMPILERS = "toolchains/llvm/prebuilt/*/bin/clang++"
SDK_HEADER = "include/QNN/QnnInterface.h"
CHECKOUT_FILES = ("CMakeLists.txt", "version.txt", "backends/qualcomm/CMakeLists.txt")
SUBMODULES = (
    *(f"third-party/{name}" for name in ("flatbuffers", "flatcc", "gflags", "json")),
    *(f"backends/xnnpack/third-party/{name}" for name in ("FXdiv", "cpuinfo", "pthreadpool")),
)
# ExecuTorch generates its kernels' bindings with these.
PYTHON_MODULES = ("torchgen", "yaml", "executorch.codegen")
EXECUTORCH_OPTIONS = {
    "EXECUTORCH_BUILD_DEVTOOLS": "ON",
    "EXECUTORCH_BUILD_EXECUTOR_RUNNER": "OFF",
    "EXECUTORCH_BUILD_EXTENSION_DATA_LOADER": "ON",
    "EXECUTORCH_BUILD_EXTENSION_TENSOR": "ON",
    "EXECUTORCH_BUILD_KERNELS_QUANTIZED": "ON",
    "EXECUTORCH_BUILD_QNN": "ON",
    "EXECUTORCH_ENABLE_EVENT_TRACER": "ON",
    # A release build has neither of these by default.
    "EXECUTORCH_ENABLE_LOGGING": "ON",
    "EXECUTORCH_ENABLE_PROGRAM_VERIFICATION": "ON",
}
INSTALLED_BACKEND = f"lib/executorch/backends/qualcomm/{BACKEND}"


@dataclass(frozen=True)
class RunnerBuild:
    """A build of the runner for Android. All its paths are absolute."""

    checkout: Path
    ndk: Path
    sdk: Path
    python: Path
    folder: Path

    @property
    def result(self) -> Path:
        """The folder that gets the runner and the backend."""
        return self.folder / "runner"

    def check(self) -> None:
        """Raises one error that lists everything that would stop the build."""
        if problems := [*self._checkout_problems(), *self._kit_problems(), *self._host_problems()]:
            raise InputError("the runner can't be built:" + "".join(f"\n- {problem}" for problem in problems))

    def commands(self) -> list[list[str]]:
        """Lists the commands that build and install ExecuTorch's libraries, and then build the runner against them."""
        libraries, installed = self.folder / "libraries", self.folder / "installed"
        for_android = {
            "CMAKE_TOOLCHAIN_FILE": self.ndk / NDK_TOOLCHAIN,
            "CMAKE_BUILD_TYPE": "Release",
            "ANDROID_ABI": "arm64-v8a",
            "ANDROID_PLATFORM": "android-30",
        }
        of_libraries = {
            "CMAKE_INSTALL_PREFIX": installed,
            "CMAKE_INSTALL_LIBDIR": "lib",
            "PYTHON_EXECUTABLE": self.python,
            "QNN_SDK_ROOT": self.sdk,
        }
        of_runner = {
            "CMAKE_PREFIX_PATH": installed,
            "EXECUTORCH_CHECKOUT": self.checkout,
            "HEXRIG_EXECUTORCH_VERSION": (self.checkout / "version.txt").read_text(errors="replace").strip(),
            "HEXRIG_VERSION": __version__,
        }
        parallel = ("--parallel", str(os.cpu_count() or 1))
        return [
            _configure(self.checkout, libraries, for_android | EXECUTORCH_OPTIONS | of_libraries),
            ["cmake", "--build", str(libraries), "--target", "install", *parallel],
            # The runner's source moves with hexrig's installation, which a cache of CMake's would refuse.
            [*_configure(SOURCE, self.result, for_android | of_runner), "--fresh"],
            ["cmake", "--build", str(self.result), *parallel],
            ["cmake", "-E", "copy", str(installed / INSTALLED_BACKEND), str(self.result / BACKEND)],
        ]

    def run(self) -> None:
        """Runs the commands, with their output on the terminal, and stops at the first that fails."""
        for command in self.commands():
            say(shlex.join(command), "bold", stderr=True)
            if status := subprocess.run(command, check=False).returncode:
                raise LabError(f"`{shlex.join(command[:3])} …` exited with {status}, so no runner was registered")

    def _checkout_problems(self) -> Iterator[str]:
        if missing := [name for name in CHECKOUT_FILES if not (self.checkout / name).is_file()]:
            yield f"--checkout: {self.checkout} is no checkout of ExecuTorch: it lacks {missing[0]}"
            return
        if self.checkout.name != "executorch":
            yield f"--checkout: ExecuTorch builds only in a folder named executorch, not {self.checkout.name}"
        if empty := [name for name in SUBMODULES if not (self.checkout / name / "CMakeLists.txt").is_file()]:
            yield f"--checkout: it lacks {', '.join(empty)}; run `git submodule update --init --recursive` there"

    def _kit_problems(self) -> Iterator[str]:
        if not (self.ndk / NDK_TOOLCHAIN).is_file():
            yield f"--ndk: {self.ndk} is no Android NDK: it lacks {NDK_TOOLCHAIN}"
        elif not any(_output(compiler, "--version") is not None for compiler in self.ndk.glob(NDK_COMPILERS)):
            yield f"--ndk: {self.ndk} has no {NDK_COMPILERS} that runs on this machine"
        if not (self.sdk / SDK_HEADER).is_file():
            yield f"--sdk-root: {self.sdk} is no full QNN SDK: it lacks {SDK_HEADER}"

    def _host_problems(self) -> Iterator[str]:
        version = re.search(r"\d+\.\d+", _output("cmake", "--version") or "")
        if not version or version_order(version[0]) < LEAST_CMAKE:
            yield f"CMake {'.'.join(map(str, LEAST_CMAKE))} or later must be on the PATH"
        # ExecuTorch first builds flatc and flatcc for the host.
        yield from (f"{name} must be on the PATH" for name in ("make", "c++") if not shutil.which(name))
        if missing := [name for name in PYTHON_MODULES if _output(self.python, "-c", f"import {name}") is None]:
            yield f"--python: {self.python} can't import {', '.join(missing)}; name an environment that has ExecuTorch"
        existing = next(each for each in (self.folder, *self.folder.parents) if each.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            yield f"--build-folder: {existing} is no folder that can be written"


def _configure(source: Path, folder: Path, options: Mapping[str, object]) -> list[str]:
    return ["cmake", "-S", str(source), "-B", str(folder), *(f"-D{name}={value}" for name, value in options.items())]


def _output(*command: str | Path) -> str | None:
    """Gives what a command prints, or None if it fails or can't start."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError:
        return None
    return None if done.returncode else done.stdout
