"""The checks of `hexrig toolchain build-runner`. No NDK is at hand, so no test gets as far as a runner."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from hexrig.errors import LabError
from hexrig_cli.lab.runner_build import CHECKOUT_FILES, NDK_TOOLCHAIN, SDK_HEADER, SUBMODULES, RunnerBuild
from hexrig_runner import SOURCE
from tests.servers.programs import program

pytestmark = pytest.mark.real

COMPILER = "ndk/toolchains/llvm/prebuilt/linux-x86_64/bin/clang++"
ARGUMENTS = ("build-runner", "--checkout", "executorch", "--ndk", "ndk", "--sdk-root", "sdk")


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """Has the files that the checks look for, in a checkout, an NDK and an SDK."""
    monkeypatch.setenv("PATH", f"{program('cmake').parent}{os.pathsep}{os.environ['PATH']}")
    in_checkout = (*CHECKOUT_FILES, *(f"{name}/CMakeLists.txt" for name in SUBMODULES))
    for name in (*(f"executorch/{name}" for name in in_checkout), f"ndk/{NDK_TOOLCHAIN}", f"sdk/{SDK_HEADER}"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "executorch/version.txt").write_text("1.6.0a0\n")
    (tmp_path / COMPILER).parent.mkdir(parents=True)
    (tmp_path / COMPILER).symlink_to(shutil.which("g++"))


def test_dry_run_prints_commands_that_set_only_what_the_runners_build_reads(toolchain, tmp_path):
    status, printed = toolchain(*ARGUMENTS, "--dry-run")
    assert (status, (tmp_path / "build-hexrig").exists()) == (0, False), printed
    libraries, _, runner, *_ = (dict(re.findall(r"-D(\w+)=(\S+)", line)) for line in printed.splitlines())
    assert runner["CMAKE_PREFIX_PATH"] == libraries["CMAKE_INSTALL_PREFIX"] == str(tmp_path / "build-hexrig/installed")
    assert (runner["HEXRIG_EXECUTORCH_VERSION"], libraries["QNN_SDK_ROOT"]) == ("1.6.0a0", str(tmp_path / "sdk"))
    declared = re.findall(r"^set\((\w+) .* CACHE", (SOURCE / "CMakeLists.txt").read_text(), re.MULTILINE)
    assert {name for name in runner if not name.startswith(("CMAKE_", "ANDROID_"))} <= set(declared)
    assert shlex.split(printed.splitlines()[-1])[-1].endswith("build-hexrig/runner/libqnn_executorch_backend.so")


def test_every_problem_is_listed_before_anything_starts(toolchain, tmp_path, monkeypatch):
    (tmp_path / "executorch/third-party/flatcc/CMakeLists.txt").unlink()
    (tmp_path / "executorch").rename(tmp_path / "fork")
    (tmp_path / COMPILER).unlink()
    (tmp_path / COMPILER).write_bytes(b"for another host")
    (tmp_path / "sdk" / SDK_HEADER).unlink()
    (tmp_path / "build-hexrig").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    status, printed = toolchain(*ARGUMENTS, "--checkout", "fork", "--python", "/bin/false")
    expected = [
        "a folder named executorch, not fork",
        "it lacks third-party/flatcc; run `git submodule",
        "clang++ that runs on this machine",
        "is no full QNN SDK",
        "CMake 3.24 or later",
        "make must be",
        "c++ must be",
        "can't import torchgen, yaml, executorch.codegen",
        "no folder that can be written",
    ]
    assert [words in line for words, line in zip(expected, printed.splitlines()[1:], strict=True)] == [True] * 9
    assert (status, list(tmp_path.glob("home/*.db"))) == (2, [])


def test_folders_of_other_things_are_refused(toolchain):
    status, printed = toolchain(*ARGUMENTS, "--checkout", "sdk", "--ndk", "sdk")
    assert (status, "is no checkout of ExecuTorch" in printed, "is no Android NDK" in printed) == (2, True, True)


def test_unknown_build_is_refused_before_the_long_part(toolchain, tmp_path):
    status, printed = toolchain(*ARGUMENTS, "--build", "mine")
    assert (status, "unknown build 'mine'" in printed, (tmp_path / "build-hexrig").exists()) == (2, True, False)


def test_build_stops_at_the_first_command_that_fails(tmp_path):
    (tmp_path / "ndk" / NDK_TOOLCHAIN).write_text('message(FATAL_ERROR "This is no NDK.")')
    build = RunnerBuild(tmp_path / "executorch", tmp_path / "ndk", tmp_path / "sdk", Path(sys.executable), tmp_path)
    with pytest.raises(LabError, match=r"cmake -S \S+executorch …` exited with 1"):
        build.run()
    assert not build.result.exists()
