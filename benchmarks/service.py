"""Measures the service alone, fed by stand-ins for workers and agents."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.running import HEXRIG, Running, report, running
from benchmarks.stand_ins import (
    ON_PHONES,
    Recording,
    check_passed,
    large_request,
    phone_claims,
    prepare_phones,
    stand_ins,
    worker_claims,
)
from hexrig.work import Claim

CLIENTS = 4


def _drain(lab: Running, recording: Recording, claims: list[Claim]) -> tuple[float, float]:
    """Runs stand-ins until no work is left. Gives the seconds that it took, and the service's CPU seconds."""
    started, cpu_s = time.monotonic(), sum(lab.process.cpu_times()[:2])
    stand_ins(lab.client.url, lab.token, recording, claims)
    return time.monotonic() - started, sum(lab.process.cpu_times()[:2]) - cpu_s


def _measure(lab: Running, recording: Recording, who: str, job_id: str, claims: list[Claim]) -> None:
    wall_s, cpu_s = _drain(lab, recording, claims)
    job = lab.client.job(job_id)
    check_passed(job)
    report(
        f"{job.cells} cells from {who}: the service's CPU for each", f"{1000 * cpu_s / job.cells:.1f} ms", "under 10"
    )
    report(f"{job.cells} cells from {who}: cells a second", f"{job.cells / wall_s:.0f}")


def _help_s() -> float:
    started = time.monotonic()
    subprocess.run([*HEXRIG, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def main() -> None:
    """Times `hexrig --help`, a large submission, and the intake of cells from workers and from phones."""
    report("hexrig --help", f"{median(_help_s() for _ in range(5)):.2f} s", "under 0.3")
    with tempfile.TemporaryDirectory() as folder:
        recording = Recording.make(Path(folder))
        with running("serve") as lab:
            request = large_request(1000)
            lab.client.toolchains()
            started = time.monotonic()
            large = lab.client.submit(request)
            report(f"POST /jobs for {large.cells} cells", f"{time.monotonic() - started:.2f} s", "under 1")
            lab.client.cancel(large.id)

            workers, phones = worker_claims(CLIENTS), phone_claims(CLIENTS)
            _drain(lab, recording, workers)
            _measure(lab, recording, "workers", lab.client.submit(large_request(50)).id, workers)

            prepare_phones(lab.client, lab.token, recording, phones)
            job = lab.client.submit(large_request(100, **ON_PHONES))
            _drain(lab, recording, workers)
            _measure(lab, recording, "phones", job.id, phones)
