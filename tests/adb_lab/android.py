"""Folders shaped like an Android build and a full QNN SDK, whose files work on a virtual phone."""

import shutil
import subprocess
import sys
from pathlib import Path
from shlex import join

from hexrig.toolchain import BACKEND, HOST_LIBRARIES, OWN_RUNNER, RUNNER, sdk_android_files
from hexrig.values.socs import HTP_ARCH_BY_SOC
from tests.runner.building import host_runner

PLACEHOLDER = "A placeholder for a virtual phone."
# While a phone has this file its runner waits as it loads its method, so that a test can strike in the middle of a run.
TRAP = "/vendor/trap"
CAUGHT = "caught"
# The emulator has 106 MB, so a phone gets small libraries that take all their symbols from the host's.
SOURCE_BY_LIBRARY = {"libQnnHtp.so": Path(__file__).with_name("phone_library.cpp"), "libQnnSystem.so": "/dev/null"}


def make_android_build(folder: Path) -> Path:
    """Holds hexrig's own runner, built for this machine. Its backend is in the installed wheel."""
    _write(folder / BACKEND, PLACEHOLDER)
    shutil.copy(host_runner(), folder / OWN_RUNNER)
    return folder


def make_executorch_build(folder: Path) -> Path:
    """Holds the imitation of ExecuTorch's runner, laid out as in build-android."""
    source = Path(__file__).with_name("executorch_imitation.py").read_text()
    script = f'#!/system/bin/sh\nexec {join([sys.executable, "-I", "-W", "ignore", "-c", source])} "$@"\n'
    _write(folder / "examples/qualcomm/executor_runner" / RUNNER, script).chmod(0o755)
    _write(folder / "backends/qualcomm" / BACKEND, PLACEHOLDER)
    return folder


def make_full_sdk(folder: Path, wheel_root: Path, version: str) -> Path:
    """`wheel_root` is a fetched SDK of that version. It must be visible to the phones that use this one."""
    _write(folder / "sdk.yaml", f"version: {version}\n")
    paths = {name: path for arch in HTP_ARCH_BY_SOC.values() for name, path in sdk_android_files(arch).items()}
    for name, path in paths.items():
        _write(folder / path, f"{PLACEHOLDER} It stands for {name}.")
    for name, source in SOURCE_BY_LIBRARY.items():
        flags = [f'-DTRAP="{TRAP}"', f'-DCAUGHT="{CAUGHT}"', f"-Wl,--filter={wheel_root / HOST_LIBRARIES / name}"]
        subprocess.run(["g++", "-shared", "-fPIC", *flags, "-o", folder / paths[name], "-x", "c++", source], check=True)
    (folder / HOST_LIBRARIES).symlink_to((wheel_root / HOST_LIBRARIES).resolve())
    return folder


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
