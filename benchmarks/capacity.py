"""Measures how many cells one API process takes from more and more slots and phones, and what holds it back.

It runs docker-compose.yml's own commands. The stand-ins do no work, so each is as much load as many real ones.
"""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from benchmarks.running import report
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
from hexrig.runtime.work_client import WorkClient
from hexrig.work import Claim
from tests.deployment.compose import Deployment

AT_ONCE = (1, 4, 40)
CASES = 150
EMPTY_CLAIMS = 1000


def lock_seconds(lab: Deployment) -> dict[str, float]:
    """Gives the seconds for which the API's writes have waited for the lock (`wait`), and held it (`hold`)."""
    headers = {"Authorization": f"Bearer {lab.variables['HEXRIG_TOKEN']}"}
    text = httpx.get(f"{lab.client.url}/metrics", headers=headers).text
    return {name: float(seconds) for name, seconds in re.findall(r"hexrig_write_lock_(\w+)_seconds_sum (\S+)", text)}


@contextmanager
def _costs(lab: Deployment, what: str, count: int) -> Iterator[None]:
    """Prints the rate at which the block does so many things, and what each costs the API."""

    def clocks() -> tuple[float, float, float]:
        return time.monotonic(), sum(psutil.Process(lab.pid("api")).cpu_times()[:2]), lock_seconds(lab)["hold"]

    before = clocks()
    yield
    wall_ms, cpu_ms, held_ms = (1000 * (now - then) / count for now, then in zip(clocks(), before, strict=True))
    report(what, f"{1000 / wall_ms:.0f} a second; each takes {cpu_ms:.1f} ms of CPU, and {held_ms:.1f} ms of the lock")


def main() -> None:
    """Has 1, 4 and 40 stand-ins report a job, as slots and then as phones. Last, a phone claims in vain."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name) / "recording").mkdir()
        recording = Recording.make(folder)
        with Deployment(Path(name)) as lab:
            url, token = lab.client.url, lab.variables["HEXRIG_TOKEN"]

            def drain(claims: list[Claim]) -> None:
                stand_ins(url, token, recording, claims)

            def measure(who: str, claims: list[Claim], **fields: object) -> None:
                job = lab.client.submit(large_request(CASES, **fields))
                if fields:
                    drain(worker_claims(1))
                with _costs(lab, f"{job.cells:,} cells, {who} at once: {len(claims)}", job.cells):
                    drain(claims)
                check_passed(lab.client.job(job.id))

            # The toolchains' proofs are not timed.
            lab.client.submit(large_request(1))
            drain(worker_claims(1))
            for count in AT_ONCE:
                measure("slots", worker_claims(count))
            prepare_phones(lab.client, token, recording, phones := phone_claims(max(AT_ONCE)))
            for count in AT_ONCE:
                measure("phones", phones[:count], **ON_PHONES)
            with WorkClient(url, token) as client, _costs(lab, "an idle phone's claims", EMPTY_CLAIMS):
                if any(client.claim(phones[0]) for _ in range(EMPTY_CLAIMS)):
                    raise RuntimeError("the idle phone was given work")
