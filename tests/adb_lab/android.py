"""Folders shaped like ExecuTorch's Android build and a full QNN SDK, whose files work on a virtual phone."""

import sys
from pathlib import Path
from shlex import join

from hexrig.toolchain import HOST_LIBRARIES, RUNNER, sdk_android_files
from hexrig.values.socs import HTP_ARCH_BY_SOC

RUNNER_PATH = f"examples/qualcomm/executor_runner/{RUNNER}"
BACKEND_PATH = "backends/qualcomm/libqnn_executorch_backend.so"
PLACEHOLDER = "A placeholder for tests."
# While a phone has this file its runner waits, so that a test can strike in the middle of a run.
TRAP = "/vendor/trap"
CAUGHT = "caught"
WAIT_IN_TRAP = f"while [ -f {TRAP} ]; do : >{CAUGHT}; sleep 0.02; done"


def make_android_build(folder: Path) -> Path:
    sources = [Path(__file__).with_name(name).read_text() for name in ("warm_start.py", "emulator_runner.py")]
    command = join([sys.executable, "-I", "-S", "-c", *sources])
    _write(folder / RUNNER_PATH, f'#!/system/bin/sh\n{WAIT_IN_TRAP}\nexec {command} "$@"\n').chmod(0o755)
    _write(folder / BACKEND_PATH, PLACEHOLDER)
    return folder


def make_full_sdk(folder: Path, wheel_root: Path, version: str) -> Path:
    """`wheel_root` is a fetched SDK of that version. It must be visible to the phones that use this one."""
    _write(folder / "sdk.yaml", f"version: {version}\n")
    for arch in set(HTP_ARCH_BY_SOC.values()):
        for name, path in sdk_android_files(arch).items():
            _write(folder / path, f"{PLACEHOLDER} It stands for {name} of the SDK in\n{wheel_root}\n")
    (folder / HOST_LIBRARIES).symlink_to((wheel_root / HOST_LIBRARIES).resolve())
    return folder


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
