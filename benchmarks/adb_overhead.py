"""Measures what adb costs for a small cell on a warm phone, against pushing everything for each test.

Both go through one real adb server and adbd on Linux, in turns. The runner only copies its input, so all of the
time is overhead. The baseline makes the calls of ExecuTorch's SimpleADB, with the real adb command.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from hexrig.toolchain import RUNNER
from hexrig_agent import runner
from hexrig_agent.attempt import Order
from hexrig_agent.fitness import MB
from hexrig_agent.station import survey
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.packages import ADB, fetch_packages
from tests.device_agent.bench import Bench
from tests.device_agent.orders import ECHO
from tests.servers.programs import CACHE

MAX_OVERHEAD_MS = 150
MIN_RATIO = 5
ROUNDS = 5
PROGRAM_BYTES = 48 * 1024
# Estimates: the Android libraries are not in any wheel. The x86-64 libHtpPrepare.so of SDK 2.51.0 has 101 MB.
LIBRARY_MB = {
    "libqnn_executorch_backend.so": 1,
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


def as_simple_adb(lab: AdbLab, serial: str, files: list[Path], outputs: Path) -> None:
    """Runs a cell with the calls of ExecuTorch's SimpleADB, which push every file each time."""

    def adb(*arguments: str | Path) -> None:
        lab.adb("-s", serial, *arguments)

    adb("shell", f"rm -rf {WORKSPACE}")
    adb("shell", f"mkdir -p {WORKSPACE}")
    for file in files:
        adb("push", file, WORKSPACE)
    adb("shell", f"mkdir -p {WORKSPACE}/{runner.OUTPUT_FOLDER}")
    adb("shell", f"cd {WORKSPACE} && chmod +x {RUNNER} && ./{RUNNER}")
    adb("pull", "-a", f"{WORKSPACE}/{runner.OUTPUT_FOLDER}", outputs)


def elapsed_ms(work: Callable[[], None]) -> float:
    """Times one call."""
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def main() -> int:
    """Times both ways in turns, prints their medians, and gives 1 if hexrig misses a target."""
    with tempfile.TemporaryDirectory() as scratch, AdbLab(CACHE) as lab:
        folder = Path(scratch)
        bench = Bench(lab, lab.add_phone(), folder)
        # Machine code, since adb compresses what it pushes.
        code = (fetch_packages(CACHE) / ADB).read_bytes()
        libraries = {name: (code * (mb * MB // len(code) + 1))[: mb * MB] for name, mb in LIBRARY_MB.items()}
        toolchain = bench.store.toolchain(ECHO) | {name: bench.store.put(data) for name, data in libraries.items()}
        order = bench.store.order(toolchain, bench.store.execution(program=os.urandom(PROGRAM_BYTES)))
        files = [folder / runner.INPUT_LIST]
        files[0].write_text(runner.input_list(order.execution))
        for name, file in {**toolchain, **order.files}.items():
            files.append(folder / name)
            files[-1].hardlink_to(file.path)

        first_ms = elapsed_ms(lambda: as_hexrig(bench, order))
        ours, theirs = [], []
        for _ in range(ROUNDS):
            theirs.append(elapsed_ms(lambda: as_simple_adb(lab, bench.phone.serial, files, folder)))
            ours.append(elapsed_ms(lambda: as_hexrig(bench, order)))

    ours_ms, ratio = median(ours), median(theirs) / median(ours)
    print(f"adb overhead of a small cell with {sum(LIBRARY_MB.values())} MB of libraries, median of {ROUNDS}:")
    print(f"  pushing everything  {median(theirs):6.0f} ms")
    print(f"  hexrig, first cell  {first_ms:6.0f} ms")
    print(f"  hexrig, warm phone  {ours_ms:6.0f} ms (target: at most {MAX_OVERHEAD_MS})")
    print(f"  {ratio:.1f} times less (target: at least {MIN_RATIO})")
    return 0 if ours_ms <= MAX_OVERHEAD_MS and ratio >= MIN_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
