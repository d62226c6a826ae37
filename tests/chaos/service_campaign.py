"""Runs one job on the emulator without faults, then again under each fault of the service's parts."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hexrig.attempt import AttemptOutcome
from hexrig.job import JobRequest, JobState
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.adb_lab.fixtures import SDK_VERSION
from tests.chaos.phone_campaign import TOO_STRICT
from tests.chaos.service_faults import FAULTS, Scene, small_disk
from tests.deployment.compose import Deployment
from tests.servers.programs import CACHE

SETTINGS = {"HEXRIG_LEASE_PERIOD_S": "6", "HEXRIG_MIN_FREE_MB": "4", "HEXRIG_SLOTS": "1"}
REQUEST = JobRequest(
    cases=["op/add/same-shape", TOO_STRICT],
    precisions=["fp16"],
    socs=["SM8550", "SM8650"],
    sdks=[SDK_VERSION],
    fresh=True,
)


@dataclass(frozen=True)
class Tally:
    faults: int
    jobs: int
    cells: int
    retried: int
    found: list[str]
    setting: str = "on the emulator"

    def problems(self) -> list[str]:
        return self.found

    def __str__(self) -> str:
        return (
            f"{self.jobs} jobs of {self.cells} cells {self.setting}, {self.faults} faults of the service's parts, "
            f"{self.retried} cells retried: {len(self.found)} lost, doubled or other than without faults"
        )


@contextmanager
def deployed(folder: Path, workers: tuple[str, ...]) -> Iterator[Scene]:
    fetch_sdk(SDK_VERSION, CACHE)
    artifacts = folder / "volumes/data/artifacts"
    with small_disk(artifacts), Deployment(folder, **SETTINGS) as deployment:
        for worker in workers:
            deployment.start(worker)
        yield Scene(deployment, REQUEST, workers, artifacts)


def run_campaign(scene: Scene, rounds: int, seed: int, kinds: tuple[Callable[[Scene], None], ...] = FAULTS) -> Tally:
    scene.accepted.clear()
    scene.finish(scene.submit())
    faults = random.Random(seed).sample(kinds * rounds, len(kinds) * rounds)
    for fault in faults:
        print(fault.__name__.replace("_", " "), flush=True)
        fault(scene)
        scene.finish(scene.accepted[-1])
    return _tally(scene, len(faults))


def _tally(scene: Scene, faults: int) -> Tally:
    client = scene.deployment.client
    expected = {(each.case, each.soc): (each.verdict, each.accuracy) for each in client.results(scene.accepted[0])}
    found = [] if {verdict for verdict, _ in expected.values()} == {"pass", "mismatch"} else ["the baseline is wrong"]
    cells = retried = 0
    for job in map(client.job, scene.accepted):
        results = client.results(job.id)
        cells += job.cells
        if job.state is not JobState.FINISHED or sorted((each.case, each.soc) for each in results) != sorted(expected):
            found.append(f"the job {job.id} is {job.state}, with {len(results)} results for {job.cells} cells")
        for result in results:
            attempts = client.attempts(result.id)
            observed = Counter(each.step for each in attempts if each.outcome is AttemptOutcome.OBSERVED)
            retried += len(attempts) > observed.total()
            if observed != {"compile": 1, "execute": 1}:
                found.append(f"cell {result.id} was observed {dict(observed)} times")
            if (result.verdict, result.accuracy) != expected[result.case, result.soc]:
                found.append(f"cell {result.id} is {result.verdict}: {result.summary}")
    return Tally(faults, len(scene.accepted), cells, retried, found)
