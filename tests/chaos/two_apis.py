"""The service's campaign with two API processes that share only PostgreSQL, Redis and a bucket."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hexrig.observation import blobs_in
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.adb_lab.fixtures import SDK_VERSION
from tests.chaos import service_campaign
from tests.chaos.service_campaign import REQUEST, SETTINGS, Tally
from tests.chaos.service_faults import FAULTS, Scene, fill_disk
from tests.deployment.compose import Deployment
from tests.servers.programs import CACHE
from tests.servers.seaweedfs import NO_LOOKUPS, SeaweedFS

API_OF = {"worker": "api", "worker-2": "api-2"}


class Unshared(Deployment):
    """Each container has a home of its own, and each worker its own API process."""

    def __init__(self, folder: Path, bucket: SeaweedFS) -> None:
        # A checkout other than the installed one is named by PYTHONPATH.
        super().__init__(folder, **SETTINGS, PYTHONPATH=os.environ.get("PYTHONPATH", ""))
        self._bucket = {f"HEXRIG_{name.upper()}": value for name, value in bucket.new_settings().items()} | NO_LOOKUPS

    def environment(self, name: str) -> dict[str, str]:
        given = super().environment(name) | {"HEXRIG_HOME": str(self.folder / "homes" / name)}
        return given | ({"HEXRIG_URL": f"http://{self.host(API_OF[name])}:8650"} if name in API_OF else self._bucket)


@contextmanager
def deployed(folder: Path, bucket: SeaweedFS) -> Iterator[Scene]:
    fetch_sdk(SDK_VERSION, CACHE)
    folder.mkdir(parents=True)
    with Unshared(folder, bucket) as deployment:
        for name in ("api-2", *API_OF):
            deployment.start(name)
        yield Scene(deployment, REQUEST, tuple(API_OF), folder / "homes")


def run_campaign(folder: Path, rounds: int, seed: int) -> Tally:
    with SeaweedFS() as bucket, deployed(folder, bucket) as scene:

        def kill_bucket(scene: Scene) -> None:
            scene.running_job()
            bucket.kill()
            scene.wait(lambda: "the artifacts' bucket" in scene.readiness(), "the bucket's absence")
            bucket.start()

        faults = (*(fault for fault in FAULTS if fault is not fill_disk), kill_other_api, kill_bucket)
        tally = service_campaign.run_campaign(scene, rounds, seed, faults)
        return replace(tally, found=[*tally.found, *_unshared(scene)], setting="with two API processes and a bucket")


def kill_other_api(scene: Scene) -> None:
    scene.running_job()
    scene.deployment.kill("api-2")
    scene.deployment.start("api-2")


def _unshared(scene: Scene) -> Iterator[str]:
    """Each API process must have taken reports, and must serve every artifact, whichever took it."""
    if any(scene.artifacts.glob("*/artifacts")):
        yield "a home holds artifacts"
    for api in API_OF.values():
        if "cell judged" not in scene.deployment.log(api).read_text():
            yield f"{api} judged no cell"
        with scene.deployment.client_of(api) as client:
            for result in (result for job in scene.accepted for result in client.results(job)):
                for digest in {blob.digest for blob in blobs_in(client.attempts(result.id))}:
                    if hashlib.sha256(client.artifact(result.id, digest)).hexdigest() != digest:
                        yield f"{api} serves the artifact {digest} damaged"
