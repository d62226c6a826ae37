"""Measures the memory of the service and its worker over thousands of real cells."""

import threading
from contextlib import suppress

import psutil

from benchmarks.running import Running, own_mb, report, running
from benchmarks.sweep import SDKS
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig_workers.room import host_memory_mb
from hexrig_workers.worker import default_slots

ROUNDS = 10
CASES_IN_ROUND = 25
SOCS = [soc for soc in HTP_ARCH_BY_SOC if soc.startswith("SM")]
SAMPLE_INTERVAL_S = 1.0
MB = 2**20


def _family_mb(lab: Running) -> float:
    """Sums the proportional set size of all the lab's processes, which counts the pages that forks share once."""
    total = 0
    for process in (lab.process, *lab.process.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / MB


def main() -> None:
    """Runs rounds of new cases, and prints the lasting processes' sizes after each, and the peak of all."""
    peak_mb, cells, done = 0.0, 0, threading.Event()
    with running() as lab:

        def watch() -> None:
            nonlocal peak_mb
            while not done.wait(SAMPLE_INTERVAL_S):
                peak_mb = max(peak_mb, _family_mb(lab))

        threading.Thread(target=watch, daemon=True).start()
        for first in range(0, ROUNDS * CASES_IN_ROUND, CASES_IN_ROUND):
            cases = [
                {"id": f"mul-{rows}", "op": "aten.mul.Tensor", "args": [{"shape": [rows + 1, 16]}] * 2}
                for rows in range(first, first + CASES_IN_ROUND)
            ]
            cells += len(lab.run(cases=cases, precisions=["8a8w"], socs=SOCS, sdks=SDKS))
            (worker,) = lab.process.children()
            lasting = {"service": lab.process, "worker": worker, "warm process": worker.children()[0]}
            sizes = ", ".join(f"{name} {own_mb(process):.0f}" for name, process in lasting.items())
            report(f"own memory after {cells} cells, MB", sizes, "flat")
        done.set()
    report(
        "peak of all processes, for each concurrent cell",
        f"{peak_mb / default_slots(host_memory_mb()):.0f} MB",
        "under 2,000",
    )
