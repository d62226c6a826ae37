"""Stand-ins for workers and agents. They replay a real cell's observations as fast as the service takes them."""

import hashlib
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.running import running
from benchmarks.sweep import ONE_CASE, ONE_SDK, SDKS, SOCS
from hexrig import __version__
from hexrig.abilities import all_abilities
from hexrig.client import Client
from hexrig.job import Job, JobRequest
from hexrig.observation import Blob, CompileObservation, ExecuteObservation, blobs_in
from hexrig.runtime.work_client import HeldLease, WorkClient, holding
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

# A worker reports about once a second, which is this many small cells.
CELLS_IN_REPORT = 5
OF_THIS_RELEASE: dict[str, Any] = {"version": __version__, "abilities": all_abilities()}
"""What a worker or agent says of itself. Without it, it counts as one of release 0.1.0."""
PHONE_SOC, PHONE_ARCH = "SM8650", 75
ON_PHONES = {"socs": [PHONE_SOC], "run_on": "device"}


@dataclass
class Recording:
    """A real cell's observations, and their artifacts."""

    compiled: CompileObservation
    executed: ExecuteObservation
    folder: Path

    @classmethod
    def make(cls, folder: Path) -> "Recording":
        """Runs one real cell, and downloads its artifacts into the folder."""
        with running() as lab:
            (result,) = lab.run(cases=ONE_CASE, precisions=["8a8w"], sdks=ONE_SDK)
            compiled, executed = (attempt.observation for attempt in lab.client.attempts(result.id))
            for blob in blobs_in([compiled, executed]):
                lab.client.download(blob, folder / blob.digest)
        assert isinstance(compiled, CompileObservation)
        assert isinstance(executed, ExecuteObservation)
        return cls(compiled, executed, folder)

    def compile_step(self, cell: int) -> StepReport:
        """Gives a cell's compile report, with a program and a log of its own, as every real compile has."""
        own = {"program": self._unique(self.compiled.program), "log": self._unique(self.compiled.log)}
        return StepReport(cell=cell, observation=self.compiled.model_copy(update=own))

    def _unique(self, blob: Blob | None) -> Blob:
        assert blob
        data = (self.folder / blob.digest).read_bytes() + secrets.token_hex().encode()
        digest = hashlib.sha256(data).hexdigest()
        (self.folder / digest).write_bytes(data)
        return Blob(digest=digest, size=len(data))

    def send(self, held: HeldLease, steps: list[StepReport], proofs: list[ProofReport]) -> None:
        """Reports steps and proofs on a lease, with the artifacts that they name."""
        held.report({blob.digest: self.folder / blob.digest for blob in blobs_in([steps, proofs])}, steps, proofs)


def stand_in(url: str, token: str, recording: Recording, claim: Claim) -> None:
    """Claims leases and answers each from the recording, until the service has none left."""
    with WorkClient(url, token) as client:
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


def stand_ins(url: str, token: str, recording: Recording, claims: list[Claim]) -> None:
    """Runs a stand-in for each claim at once, until the service has no work left."""
    with ThreadPoolExecutor(len(claims)) as pool:
        list(pool.map(lambda claim: stand_in(url, token, recording, claim), claims))


def check_passed(job: Job) -> None:
    """Raises unless every cell of the stand-ins' job has passed."""
    if job.verdicts != {"pass": job.cells}:
        raise RuntimeError(f"the stand-ins' job did not pass: {job.verdicts}")


def worker_claims(count: int) -> list[Claim]:
    """Gives the claims of so many slots."""
    return [Claim(holder=f"worker-{n}", **OF_THIS_RELEASE) for n in range(count)]


def phone_claims(count: int) -> list[Claim]:
    """Gives the claims of so many phones."""
    phones = (Phone(serial=f"{n}", soc=PHONE_SOC) for n in range(count))
    return [Claim(holder=f"agent-{phone.serial}", phone=phone, **OF_THIS_RELEASE) for phone in phones]


def prepare_phones(client: Client, token: str, recording: Recording, phones: list[Claim]) -> None:
    """Gives the toolchains stand-ins for their Android files, and has workers make the known-good programs."""
    (recording.folder / "library").write_text("a stand-in")
    blob = client.upload(recording.folder / "library")
    name = client.inventory().default_build
    files = dict.fromkeys(BUILD_ANDROID_FILES, blob)
    client.add_build(Build(name=name, kind="release", source=name, android_files=files))
    for version in SDKS:
        client.add_sdk(Sdk(version=version, android_files=dict.fromkeys(sdk_android_files(PHONE_ARCH), blob)))
    first = client.submit(large_request(1, **ON_PHONES))
    for claims in [worker_claims(1), phones] * (len(SDKS) + 1):
        stand_ins(client.url, token, recording, claims)
    client.cancel(first.id)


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


def large_request(cases: int, **fields: object) -> JobRequest:
    """Makes a request for this many small cases, at two precisions on the sweep's SoCs and SDKs."""
    definitions = [{"id": f"relu-{n}", "op": "aten.relu", "args": [{"shape": [n]}]} for n in range(cases)]
    request = {"cases": definitions, "precisions": ["8a8w", "8a4w"], "socs": SOCS, "sdks": SDKS, "fresh": True}
    return JobRequest.model_validate(request | fields)
