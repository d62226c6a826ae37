"""Times fifty clients' requests, on docker-compose.yml's own commands, while stand-in workers report a large job.

`python -m benchmarks.load CELLS` takes another size.
"""

import random
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.capacity import lock_seconds
from benchmarks.running import own_mb, report
from benchmarks.stand_ins import OF_THIS_RELEASE, Recording, check_passed, large_request, stand_in
from benchmarks.sweep import ONE_SDK, SDKS, SOCS
from hexrig.access import Scope, TokenRequest
from hexrig.runtime.work_client import WorkClient
from hexrig.work import PRESENCE_INTERVAL_S, Claim, Presence
from tests.deployment.compose import Deployment

CELLS = 50_000
CLIENTS = 50
WORKERS = 4
POLL_INTERVAL_S = 1.0
# A job from each client about twice a minute.
SHARE_OF_SUBMISSIONS = 1 / 30
MAX_P99_MS = 500
MIN_CELLS_PER_S = 100
MEMORY_EVERY_CELLS = 10_000
SMALL_JOB = {"cases": ["op/mul/scalar", "op/add/same-shape"], "precisions": ["8a8w"], "sdks": ONE_SDK, "fresh": True}


class _Clients:
    """Clients that poll the large job, and now and then submit a small one, poll it, and read its results and gate."""

    def __init__(self, url: str, large_job: str) -> None:
        self.times_ms: dict[str, list[float]] = defaultdict(list)
        self.errors: list[str] = []
        self.stop = threading.Event()
        self._url = url
        self._large_job = large_job

    def run(self, number: int, token: str) -> None:
        chance = random.Random(number)
        with httpx.Client(base_url=self._url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as http:
            self.stop.wait(chance.random() * POLL_INTERVAL_S)
            while not self.stop.wait(POLL_INTERVAL_S):
                try:
                    if chance.random() < SHARE_OF_SUBMISSIONS:
                        self._one_job(http)
                    else:
                        self._timed("poll the large job", http, "GET", f"/jobs/{self._large_job}")
                except httpx.HTTPError as error:
                    self.errors.append(repr(error))

    def _one_job(self, http: httpx.Client) -> None:
        job = self._timed("submit", http, "POST", "/jobs", json=SMALL_JOB)
        path = f"/jobs/{job['id']}"
        while job["state"] != "finished":
            if self.stop.wait(POLL_INTERVAL_S):
                return
            job = self._timed("poll", http, "GET", path)
        self._timed("results", http, "GET", f"{path}/results")
        self._timed("gate", http, "GET", f"{path}/gate")

    def _timed(self, kind: str, http: httpx.Client, method: str, path: str, **body: Any) -> Any:
        started = time.perf_counter()
        response = http.request(method, path, **body)
        self.times_ms[kind].append(1000 * (time.perf_counter() - started))
        return response.raise_for_status().json()


def _work(url: str, token: str, recording: Recording) -> None:
    """Runs stand-in workers until no work is left.

    It has a process of its own, so that the clients' threads do not wait for these.
    """
    claim = Claim(holder="stand-in", **OF_THIS_RELEASE)
    with ThreadPoolExecutor(WORKERS) as pool, WorkClient(url, token) as client:
        presence = Presence(name="stand-in", role="worker", slots=WORKERS, **OF_THIS_RELEASE)
        client.announce(presence)
        slots = [pool.submit(stand_in, url, token, recording, claim) for _ in range(WORKERS)]
        while wait(slots, PRESENCE_INTERVAL_S).not_done:
            client.announce(presence)
        for slot in slots:
            slot.result()


def _sizes_mb(lab: Deployment, job_id: str, stop: threading.Event) -> list[int]:
    """Notes the API's own memory each time that so many more of the job's cells are judged."""
    sizes: list[int] = []
    while True:
        has_stopped = stop.wait(POLL_INTERVAL_S)
        if sum(lab.client.job(job_id).verdicts.values()) >= MEMORY_EVERY_CELLS * (len(sizes) + 1):
            sizes.append(round(own_mb(psutil.Process(lab.pid("api")))))
        if has_stopped:
            return sizes


def main(cells: int = CELLS) -> None:
    """Runs a job of about this many cells under the clients' load, and prints their errors and times."""
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, get_context("spawn")) as workers:
        (folder := Path(name) / "recording").mkdir()
        recording = Recording.make(folder)
        with Deployment(Path(name)) as lab, ThreadPoolExecutor(CLIENTS + 1) as pool:
            wanted = (TokenRequest(name=f"ci-{n}", scopes=[Scope.SUBMIT]) for n in range(CLIENTS))
            tokens = [lab.client.create_token(each).secret or "" for each in wanted]
            # Until the toolchains are proven there is work for only one slot, and the others would give up.
            first = lab.client.submit(large_request(1))
            while not lab.client.job(first.id).state.has_ended:
                workers.submit(_work, lab.client.url, lab.variables["HEXRIG_WORKER_TOKEN"], recording).result()
            large = lab.client.submit(large_request(cells // (2 * len(SOCS) * len(SDKS))))
            clients = _Clients(lab.client.url, large.id)
            running = [pool.submit(clients.run, *each) for each in enumerate(tokens)]
            sizes = pool.submit(_sizes_mb, lab, large.id, clients.stop)
            try:
                while not (large := lab.client.job(large.id)).state.has_ended:
                    workers.submit(_work, lab.client.url, lab.variables["HEXRIG_WORKER_TOKEN"], recording).result()
            finally:
                clients.stop.set()
            for each in running:
                each.result()
            cpu_s = {name: sum(psutil.Process(lab.pid(name)).cpu_times()[:2]) for name in ("api", "scheduler")}
            turns = lock_seconds(lab)
            logged = sum('"level": "info"' not in line for line in lab.log("api").read_text().splitlines())
    assert large.ended_at
    check_passed(large)
    took_s = (large.ended_at - large.created_at).total_seconds()
    report(
        f"{large.cells:,} cells in {took_s:.0f} s: cells a second", f"{large.cells / took_s:.0f}", f"{MIN_CELLS_PER_S}"
    )
    for name, seconds in cpu_s.items():
        report(f"the {name}'s share of a core", f"{seconds / took_s:.0%}")
    report(
        "the write lock was held, and waited for",
        f"{turns['hold'] / took_s:.0%} and {turns['wait'] / took_s:.0%} of the time",
    )
    report(f"the API's own MB, at each {MEMORY_EVERY_CELLS:,} cells", ", ".join(map(str, sizes.result())), "flat")
    report("errors, at the clients and in the API's log", f"{len(clients.errors)} and {logged}", "none")
    every = [each for times in clients.times_ms.values() for each in times]
    for kind, times_ms in (*clients.times_ms.items(), ("all", every)):
        median, p99 = np.percentile(times_ms, (50, 99))
        figure = f"median {median:.0f} ms, p99 {p99:.0f} ms, longest {max(times_ms):.0f} ms"
        report(f"{kind}: {len(times_ms):,} requests", figure, f"p99 under {MAX_P99_MS} ms" if kind == "all" else "")
    print(*clients.errors[:5], sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
