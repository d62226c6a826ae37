"""Measures what adb costs for a small cell on a warm phone, against pushing everything for each test.

Both go through one real adb server and adbd on Linux, in turns, and run a small program with hexrig's runner on the
emulator. The time that the runner takes by itself, without adb, is taken off both. The baseline makes the calls of
ExecuTorch's SimpleADB, with the real adb command.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from shlex import join
from statistics import median

from hexrig.toolchain import BACKEND, HOST_LIBRARIES, OWN_RUNNER, sdk_android_files
from hexrig_agent.attempt import Order
from hexrig_agent.fitness import MB
from hexrig_agent.station import survey
from hexrig_agent.transfer import HostFile
from hexrig_runner.driver import OUTPUT_FOLDER, PROGRAM, Run
from hexrig_runner.own_driver import OwnDriver
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.adb_lab.android import make_full_sdk
from tests.adb_lab.fixtures import SDK_VERSION
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.packages import ADB, fetch_packages
from tests.device_agent.bench import Bench
from tests.device_agent.small_program import OUTPUTS, SAMPLES, compile_program
from tests.runner.building import host_runner
from tests.servers.programs import CACHE

MAX_OVERHEAD_MS = 150
MIN_RATIO = 5
ROUNDS = 5
HTP_ARCH = 75
# Estimates: the Android libraries are not in any wheel. The x86-64 libHtpPrepare.so of SDK 2.51.0 has 101 MB.
LIBRARY_MB = {
    BACKEND: 1,
    "libQnnHtp.so": 2,
    "libQnnHtpV75Stub.so": 1,
    "libQnnHtpV75Skel.so": 9,
    "libQnnHtpPrepare.so": 70,
    "libQnnSystem.so": 2,
}
WORKSPACE = "/data/local/tmp/executorch"


def as_hexrig(bench: Bench, order: Order) -> None:
    """Runs a cell as an agent does, in a lease of its own.

    That is the worst case: up to eight share the lock and the survey.
    """
    with bench.link.hold():
        survey(bench.link)
        failure = bench.run(order).observation.failure
    assert failure is None, failure


def as_simple_adb(lab: AdbLab, serial: str, files: list[Path], command: list[str], outputs: Path) -> None:
    """Runs a cell with the calls of ExecuTorch's SimpleADB, which push every file each time."""

    def adb(*arguments: str | Path) -> None:
        lab.adb("-s", serial, *arguments)

    adb("shell", f"rm -rf {WORKSPACE}")
    adb("shell", f"mkdir -p {WORKSPACE}")
    for file in files:
        adb("push", file, WORKSPACE)
    adb("shell", f"mkdir -p {WORKSPACE}/{OUTPUT_FOLDER}")
    adb("shell", f"cd {WORKSPACE} && chmod +x {OWN_RUNNER} && LD_LIBRARY_PATH=. ADSP_LIBRARY_PATH=. {join(command)}")
    adb("pull", "-a", f"{WORKSPACE}/{OUTPUT_FOLDER}", outputs)


def without_adb(folder: Path, command: list[str], sdk: Path) -> None:
    """Runs a cell on this host, in a folder that has its files."""
    environment = {"LD_LIBRARY_PATH": str(sdk / HOST_LIBRARIES)}
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)


def toolchain_in(bench: Bench, sdk: Path) -> dict[str, HostFile]:
    """Gives the runner and a virtual phone's libraries, which are padded to the sizes of real ones."""
    # Machine code, since adb compresses what it pushes.
    code = (fetch_packages(CACHE) / ADB).read_bytes()
    starts = {name: (sdk / path).read_bytes() for name, path in sdk_android_files(HTP_ARCH).items()}
    padded = {
        name: (starts.get(name, b"") + code * (mb * MB // len(code) + 1))[: mb * MB] for name, mb in LIBRARY_MB.items()
    }
    return {name: bench.store.put(data) for name, data in (padded | {OWN_RUNNER: host_runner().read_bytes()}).items()}


def elapsed_ms(work: Callable[[], None]) -> float:
    """Times one call."""
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def main() -> int:
    """Times both ways in turns, prints their medians, and gives 1 if hexrig misses a target."""
    with tempfile.TemporaryDirectory() as scratch, AdbLab(CACHE) as lab:
        folder, wheel = Path(scratch), fetch_sdk(SDK_VERSION, CACHE)
        bench = Bench(lab, lab.add_phone(visible=[wheel]), folder)
        toolchain = toolchain_in(bench, make_full_sdk(folder / "qairt", wheel, SDK_VERSION))
        execution = bench.store.execution(1, compile_program(wheel, folder), [list(SAMPLES[0])], OUTPUTS)
        order = bench.store.order(toolchain, execution)
        driver = OwnDriver(execution, order.files[PROGRAM].path)
        command = [f"./{OWN_RUNNER}", *driver.arguments(Run.JUDGED)]
        (cell := folder / "cell").mkdir()
        for name, text in driver.texts().items():
            (cell / name).write_text(text)
        for name, file in {**toolchain, **order.files}.items():
            (cell / name).hardlink_to(file.path)
        (cell / OWN_RUNNER).chmod(0o755)
        files = list(cell.iterdir())

        first_ms = elapsed_ms(lambda: as_hexrig(bench, order))
        alone, ours, theirs = [], [], []
        for _ in range(ROUNDS):
            alone.append(elapsed_ms(lambda: without_adb(cell, command, wheel)))
            theirs.append(elapsed_ms(lambda: as_simple_adb(lab, bench.phone.serial, files, command, folder)))
            ours.append(elapsed_ms(lambda: as_hexrig(bench, order)))

    runner_ms = median(alone)
    ours_ms, theirs_ms = median(ours) - runner_ms, median(theirs) - runner_ms
    ratio = theirs_ms / ours_ms
    print(f"adb overhead of a small cell with {sum(LIBRARY_MB.values())} MB of libraries, median of {ROUNDS}:")
    print(f"  pushing everything  {theirs_ms:6.0f} ms")
    print(f"  hexrig, first cell  {first_ms - runner_ms:6.0f} ms")
    print(f"  hexrig, warm phone  {ours_ms:6.0f} ms (target: at most {MAX_OVERHEAD_MS})")
    print(f"  {ratio:.1f} times less (target: at least {MIN_RATIO})")
    print(f"  each without the runner's own {runner_ms:.0f} ms")
    return 0 if ours_ms <= MAX_OVERHEAD_MS and ratio >= MIN_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
