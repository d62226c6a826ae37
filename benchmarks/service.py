"""Measures the service alone, fed by stand-ins for workers and agents."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.running import HEXRIG, Running, report, running
from benchmarks.stand_ins import OF_THIS_RELEASE, Recording, large_request, stand_in
from benchmarks.sweep import SDKS
from hexrig.toolchain import BUILD_ANDROID_FILES, Build, Sdk, sdk_android_files
from hexrig.work import (
    Claim,
    Phone,
)

CLIENTS = 4
PHONE_SOC, PHONE_ARCH = "SM8650", 75


def _drain(lab: Running, recording: Recording, claims: list[Claim]) -> tuple[float, float]:
    """Runs stand-ins until no work is left. Gives the seconds that it took, and the service's CPU seconds."""
    started, cpu_s = time.monotonic(), sum(lab.process.cpu_times()[:2])
    with ThreadPoolExecutor(len(claims)) as pool:
        list(pool.map(lambda claim: stand_in(lab.client.url, lab.token, recording, claim), claims))
    return time.monotonic() - started, sum(lab.process.cpu_times()[:2]) - cpu_s


def _measure(lab: Running, recording: Recording, who: str, job_id: str, claims: list[Claim]) -> None:
    wall_s, cpu_s = _drain(lab, recording, claims)
    job = lab.client.job(job_id)
    if job.verdicts != {"pass": job.cells}:
        raise RuntimeError(f"the stand-ins' job did not pass: {job.verdicts}")
    report(
        f"{job.cells} cells from {who}: the service's CPU for each", f"{1000 * cpu_s / job.cells:.1f} ms", "under 10"
    )
    report(f"{job.cells} cells from {who}: cells a second", f"{job.cells / wall_s:.0f}")


def _allow_phones(lab: Running, recording: Recording) -> None:
    (recording.folder / "library").write_text("a stand-in")
    blob = lab.client.upload(recording.folder / "library")
    name = lab.client.inventory().default_build
    files = dict.fromkeys(BUILD_ANDROID_FILES, blob)
    lab.client.add_build(Build(name=name, kind="release", source=name, android_files=files))
    for version in SDKS:
        lab.client.add_sdk(Sdk(version=version, android_files=dict.fromkeys(sdk_android_files(PHONE_ARCH), blob)))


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

            workers = [Claim(holder=f"worker-{n}", **OF_THIS_RELEASE) for n in range(CLIENTS)]
            _drain(lab, recording, workers)
            _measure(lab, recording, "workers", lab.client.submit(large_request(50)).id, workers)

            _allow_phones(lab, recording)
            phones = [
                Claim(holder=f"agent-{n}", phone=Phone(serial=f"{n}", soc=PHONE_SOC), **OF_THIS_RELEASE)
                for n in range(CLIENTS)
            ]
            on_phones = {"socs": [PHONE_SOC], "run_on": "device"}
            # Phones first ask for the known-good programs, which workers make.
            first = lab.client.submit(large_request(1, **on_phones))
            for claims in [workers, phones] * (len(SDKS) + 1):
                _drain(lab, recording, claims)
            lab.client.cancel(first.id)
            job = lab.client.submit(large_request(100, **on_phones))
            _drain(lab, recording, workers)
            _measure(lab, recording, "phones", job.id, phones)
