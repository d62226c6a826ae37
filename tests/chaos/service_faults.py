"""Faults of the service's own parts. Each strikes while a job runs, and fails if it left no trace."""

import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import redis

from hexrig.attempt import AttemptOutcome
from hexrig.job import JobRequest, JobState
from hexrig.runtime.broker import QUEUE
from hexrig.runtime.work_client import WorkClient
from hexrig.work import Claim
from tests.deployment.compose import PATIENCE_S, Deployment
from tests.waiting import wait_for

DISK_MB = 64
COPIES_OF_A_MESSAGE = 50


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    """Puts a folder on a disk of its own, which is mounted in a namespace and reached through that."""
    mount_point = folder.with_name("disk")
    mount_point.mkdir(parents=True)
    script = f'mount -t tmpfs -o size={DISK_MB}m tmpfs "$0" && echo && cat'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, str(mount_point)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        assert holder.stdout.readline(), "the disk could not be mounted"
        folder.symlink_to(f"/proc/{holder.pid}/root{mount_point}")
        yield


@dataclass
class Scene:
    deployment: Deployment
    request: JobRequest
    workers: tuple[str, ...]
    artifacts: Path
    accepted: list[str] = field(default_factory=list)

    def submit(self) -> str:
        self.accepted.append(self.deployment.client.submit(self.request).id)
        return self.accepted[-1]

    def running_job(self) -> str:
        job = self.submit()
        self.wait(lambda: self.deployment.client.job(job).state is not JobState.QUEUED, "the job's start")
        return job

    def finish(self, job: str) -> None:
        self.wait(lambda: self.deployment.client.wait(job, 1).state.has_ended, f"the end of the job {job}")

    def wait(self, probe: Callable[[], object], what: str) -> None:
        wait_for(lambda: self.deployment.check_alive() and probe(), what, PATIENCE_S)

    def was_given_out_again(self, job: str) -> bool:
        self.finish(job)
        client = self.deployment.client
        attempts = (attempt for result in client.results(job) for attempt in client.attempts(result.id))
        return any(attempt.outcome is AttemptOutcome.LOST for attempt in attempts)

    def readiness(self) -> str:
        headers = {"Authorization": f"Bearer {self.deployment.variables['HEXRIG_TOKEN']}"}
        return httpx.get(f"{self.deployment.client.url}/readyz", headers=headers, timeout=PATIENCE_S).text

    @contextmanager
    def with_waiting_job(self) -> Iterator[None]:
        for worker in self.workers:
            self.deployment.send_signal(worker, signal.SIGSTOP)
        self.submit()
        yield
        for worker in self.workers:
            self.deployment.send_signal(worker, signal.SIGCONT)

    @contextmanager
    def with_waiting_messages(self) -> Iterator[redis.Redis]:
        address = self.deployment.environment("api")["HEXRIG_BROKER_URL"]
        with self.with_waiting_job(), redis.Redis.from_url(address) as broker:
            self.wait(lambda: broker.llen(QUEUE), "a message")
            yield broker


def kill_workers(scene: Scene) -> None:
    job = scene.running_job()
    for worker in scene.workers:
        scene.deployment.kill(worker)
        scene.deployment.start(worker)
    assert scene.was_given_out_again(job)


def kill_api(scene: Scene) -> None:
    scene.running_job()
    scene.deployment.kill("api")
    scene.deployment.start("api")


def kill_scheduler(scene: Scene) -> None:
    """With a lease that only a scheduler can end: one whose holder never comes back."""
    scene.deployment.kill("scheduler")
    stray = WorkClient(scene.deployment.client.url, scene.deployment.variables["HEXRIG_WORKER_TOKEN"])
    with stray, scene.with_waiting_job():
        assert stray.claim(Claim(holder="never-heard-again"))
    scene.deployment.start("scheduler")
    assert scene.was_given_out_again(scene.accepted[-1])


def kill_database(scene: Scene) -> None:
    scene.running_job()
    scene.deployment.postgres.kill()
    assert "the database does not answer" in scene.readiness()
    scene.deployment.postgres.start()


def flush_redis(scene: Scene) -> None:
    with scene.with_waiting_messages() as broker:
        broker.flushall()


def kill_redis(scene: Scene) -> None:
    scene.deployment.kill("redis")
    assert "the broker does not answer" in scene.readiness()
    scene.submit()
    scene.deployment.start("redis")
    # Workers also look for work unasked, so the job's end would not show that they listen again.
    with redis.Redis.from_url(scene.deployment.environment("api")["HEXRIG_BROKER_URL"]) as broker:
        scene.deployment.wait_until_healthy("redis")
        scene.wait(
            lambda: sum(each["cmd"] == "brpop" for each in broker.client_list()) == len(scene.workers), "workers"
        )


def double_messages(scene: Scene) -> None:
    with scene.with_waiting_messages() as broker:
        broker.lpush(QUEUE, *broker.lrange(QUEUE, 0, -1) * COPIES_OF_A_MESSAGE)


def fill_disk(scene: Scene) -> None:
    # What a worker now reports must be new to the store.
    for artifact in scene.artifacts.glob("??/*"):
        artifact.unlink()
    job, filler, log = scene.running_job(), scene.artifacts / "filler", scene.deployment.log("api")
    refusals = log.read_text().count("could not be stored")
    with suppress(OSError):
        filler.write_bytes(bytes(DISK_MB * 2**20))
    scene.wait(lambda: log.read_text().count("could not be stored") > refusals, "a refused report")
    later = scene.submit()
    scene.wait(lambda: "disk" in "".join(scene.deployment.client.job(later).waiting), "the reason for waiting")
    assert "disk" in scene.readiness()
    filler.unlink()
    scene.finish(job)


FAULTS = (kill_workers, kill_api, kill_scheduler, kill_database, flush_redis, kill_redis, double_messages, fill_disk)
