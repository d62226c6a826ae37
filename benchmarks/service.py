"""The service alone, fed by stand-ins that replay a real cell's observations as fast as it takes them."""

import hashlib
import secrets
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.running import HEXRIG, Running, report, running
from benchmarks.sweep import ONE_CASE, ONE_SDK, SDKS, SOCS
from hexrig.job import JobRequest
from hexrig.observation import Blob, CompileObservation, ExecuteObservation, blobs_in
from hexrig.toolchain import BUILD_ANDROID_FILES, Build, Sdk, sdk_android_files
from hexrig.work import (
    Claim,
    CompileBatch,
    Environment,
    ExecuteBatch,
    Phone,
    ProofBatch,
    ProofReport,
    StepReport,
)
from hexrig.work_client import HeldLease, WorkClient, holding

CLIENTS = 4
# A worker reports about once a second, which is this many small cells.
CELLS_IN_REPORT = 5
PHONE_SOC, PHONE_ARCH = "SM8650", 75


@dataclass
class Recording:
    """A real cell's observations, and their artifacts."""

    compiled: CompileObservation
    executed: ExecuteObservation
    folder: Path

    @classmethod
    def make(cls, folder: Path) -> "Recording":
        with running() as lab:
            (result,) = lab.run(cases=ONE_CASE, precisions=["8a8w"], sdks=ONE_SDK)
            compiled, executed = (attempt.observation for attempt in lab.client.attempts(result.id))
            for blob in blobs_in([compiled, executed]):
                lab.client.download(blob, folder / blob.digest)
        assert isinstance(compiled, CompileObservation)
        assert isinstance(executed, ExecuteObservation)
        return cls(compiled, executed, folder)

    def compile_step(self, cell: int) -> StepReport:
        """With a program and a log of its own, as every real compile has."""
        own = {"program": self._unique(self.compiled.program), "log": self._unique(self.compiled.log)}
        return StepReport(cell=cell, observation=self.compiled.model_copy(update=own))

    def _unique(self, blob: Blob | None) -> Blob:
        assert blob
        data = (self.folder / blob.digest).read_bytes() + secrets.token_hex().encode()
        digest = hashlib.sha256(data).hexdigest()
        (self.folder / digest).write_bytes(data)
        return Blob(digest=digest, size=len(data))

    def send(self, held: HeldLease, steps: list[StepReport], proofs: list[ProofReport]) -> None:
        held.report({blob.digest: self.folder / blob.digest for blob in blobs_in([steps, proofs])}, steps, proofs)


def _stand_in(lab: Running, recording: Recording, claim: Claim) -> None:
    with WorkClient(lab.client.url, lab.token) as client:
        while lease := client.claim(claim):
            with holding(client, lease) as held:
                batch = lease.batch
                if isinstance(batch, CompileBatch):
                    _compile(held, batch, recording)
                elif isinstance(batch, ExecuteBatch):
                    for execution in batch.executions:
                        client.download(execution.program, recording.folder / claim.holder)
                        recording.send(held, [StepReport(cell=execution.cell, observation=recording.executed)], [])
                elif isinstance(batch, ProofBatch):
                    observed = {"compiled": recording.compiled, "executed": recording.executed}
                    recording.send(held, [], [ProofReport(sdk=sdk, **observed) for sdk in batch.sdks])


def _compile(held: HeldLease, batch: CompileBatch, recording: Recording) -> None:
    digest = "0" * 64
    digests = {"build_digest": digest, "pipeline_digest": digest, "sdk_digests": dict.fromkeys(batch.sdks, digest)}
    held.reuse(Environment.model_validate({"token": held.lease.token, "host_cpu": "", **digests}))
    for first in range(0, len(batch.targets), CELLS_IN_REPORT):
        steps = []
        for target in batch.targets[first : first + CELLS_IN_REPORT]:
            steps.append(recording.compile_step(target.cell))
            if target.emulate:
                steps.append(StepReport(cell=target.cell, observation=recording.executed))
        recording.send(held, steps, [])


def _request(cases: int, **fields: object) -> JobRequest:
    definitions = [{"id": f"relu-{n}", "op": "aten.relu", "args": [{"shape": [n]}]} for n in range(cases)]
    request = {"cases": definitions, "precisions": ["8a8w", "8a4w"], "socs": SOCS, "sdks": SDKS, "fresh": True}
    return JobRequest.model_validate(request | fields)


def _drain(lab: Running, recording: Recording, claims: list[Claim]) -> tuple[float, float]:
    """The time that it took, and the service's CPU time."""
    started, cpu_s = time.monotonic(), sum(lab.process.cpu_times()[:2])
    with ThreadPoolExecutor(len(claims)) as pool:
        list(pool.map(lambda claim: _stand_in(lab, recording, claim), claims))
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
    report("hexrig --help", f"{median(_help_s() for _ in range(5)):.2f} s", "under 0.3")
    with tempfile.TemporaryDirectory() as folder:
        recording = Recording.make(Path(folder))
        with running("serve") as lab:
            request = _request(1000)
            lab.client.toolchains()
            started = time.monotonic()
            large = lab.client.submit(request)
            report(f"POST /jobs for {large.cells} cells", f"{time.monotonic() - started:.2f} s", "under 1")
            lab.client.cancel(large.id)

            workers = [Claim(holder=f"worker-{n}") for n in range(CLIENTS)]
            _drain(lab, recording, workers)
            _measure(lab, recording, "workers", lab.client.submit(_request(50)).id, workers)

            _allow_phones(lab, recording)
            phones = [Claim(holder=f"agent-{n}", phone=Phone(serial=f"{n}", soc=PHONE_SOC)) for n in range(CLIENTS)]
            on_phones = {"socs": [PHONE_SOC], "run_on": "device"}
            # Phones first ask for the known-good programs, which workers make.
            first = lab.client.submit(_request(1, **on_phones))
            for claims in [workers, phones] * (len(SDKS) + 1):
                _drain(lab, recording, claims)
            lab.client.cancel(first.id)
            job = lab.client.submit(_request(100, **on_phones))
            _drain(lab, recording, workers)
            _measure(lab, recording, "phones", job.id, phones)
