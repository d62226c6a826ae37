"""Measures what the largest job, and one very large output, cost everyone else, on docker-compose.yml's own commands.

`python -m benchmarks.large_job CELLS` takes another size.
"""

import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.running import own_mb, report
from benchmarks.stand_ins import large_request
from benchmarks.sweep import ONE_SDK, SDKS, SOCS
from hexrig.job import MAX_CELLS, JobRequest
from tests.deployment.compose import Deployment

MB = 2**20
ROUNDS = 5
SAMPLE_INTERVAL_S = 0.01
WRITE_INTERVAL_S = 0.05
A_WRITE = {"reason": "It is added again and again.", "cases": "none", "signatures": "none"}
BIG_OUTPUT = {"id": "big-relu", "op": "aten.relu.default", "args": [{"shape": [1, 320, 256, 256]}]}
BIG_OUTPUT_MB = 80


@contextmanager
def _sampled(sample: Callable[[], float], interval_s: float) -> Iterator[list[float]]:
    """Takes samples in a thread while the block runs."""
    samples, done = [sample()], threading.Event()

    def take() -> None:
        while not done.wait(interval_s):
            samples.append(sample())

    with ThreadPoolExecutor(1) as pool:
        taking = pool.submit(take)
        try:
            yield samples
        finally:
            done.set()
        taking.result()


def _seconds(request: Callable[[], httpx.Response]) -> float:
    started = time.perf_counter()
    request().raise_for_status()
    return time.perf_counter() - started


@contextmanager
def _beside_writes(http: httpx.Client, what: str) -> Iterator[None]:
    """Prints how long the block took, and the longest that another client's write took meanwhile."""
    started = time.monotonic()
    with _sampled(lambda: _seconds(lambda: http.post("/known-issues", json=A_WRITE)), WRITE_INTERVAL_S) as times_s:
        yield
    report(
        f"{what}, in {time.monotonic() - started:.0f} s: another's longest write", f"{max(times_s):.2f} s", "under 1 s"
    )


@contextmanager
def _growth(lab: Deployment, name: str, what: str, target_mb: int) -> Iterator[None]:
    """Prints by how much a part's own memory grew at most while the block ran."""
    process, started = psutil.Process(lab.pid(name)), time.monotonic()
    with _sampled(lambda: own_mb(process), SAMPLE_INTERVAL_S) as sizes:
        yield
    figure = f"{max(sizes) - sizes[0]:.0f} MB more, in {time.monotonic() - started:.0f} s"
    report(f"{what}: the {name}", figure, f"under {target_mb} MB")


def _restart_api(lab: Deployment) -> None:
    """Starts the API anew, since memory that an earlier request has freed would hide what the next one takes."""
    lab.kill("api")
    lab.start("api")
    lab.client.devices()


def _largest_job(lab: Deployment, http: httpx.Client, cells: int) -> None:
    request = large_request(cells // (2 * len(SOCS) * len(SDKS)), unserved_timeout_s=5)
    with _beside_writes(http, f"submitting {cells:,} cells"):
        job = lab.client.submit(request)
    with _beside_writes(http, "timing out unserved"):
        job = lab.client.wait(job.id)
    if job.verdicts != {"infra_error": cells}:
        raise RuntimeError(f"the job did not time out: {job.verdicts}")
    times_s = [_seconds(lambda: http.get("/")) for _ in range(ROUNDS)]
    report(
        "the overview: the first load, and the median",
        f"{1000 * times_s[0]:.0f} and {1000 * median(times_s):.0f} ms",
        "300 ms",
    )
    matrix = "/ui/matrix?sdk=all&soc=all&precision=all"
    for name, path in {"matrix": matrix, "matrix, open": f"{matrix}&ops=open", "job": f"/ui/jobs/{job.id}"}.items():
        page = http.get(path).raise_for_status()
        report(
            f"its page: {name}",
            f"{len(page.content) / MB:.1f} MB, in {page.elapsed.total_seconds():.1f} s",
            "under 2 MB",
        )
    for form, mark in {"junit": "<testcase ", "json": '"rules_version"', "csv": "infra_error,"}.items():
        _restart_api(lab)
        with (
            _growth(lab, "api", f"its {form} report", 200),
            http.stream("GET", f"/jobs/{job.id}/report?format={form}") as answer,
        ):
            listed = sum(mark in line for line in answer.raise_for_status().iter_lines())
        if listed != cells:
            raise RuntimeError(f"the {form} report has {listed} cells")
    with _beside_writes(http, "submitting it again, and cancelling that"):
        lab.client.cancel(lab.client.submit(request.model_copy(update={"unserved_timeout_s": None})).id)
        time.sleep(ROUNDS)
    with _beside_writes(http, "deleting it"):
        lab.client.delete_job(job.id)


def _big_output(lab: Deployment) -> None:
    lab.start("worker")

    def run(case: object) -> None:
        request = JobRequest.model_validate({"cases": [case], "precisions": ["8a8w"], "sdks": ONE_SDK})
        if (job := lab.client.wait(lab.client.submit(request).id)).verdicts != {"pass": 1}:
            raise RuntimeError(f"the case did not pass: {job.reason or lab.client.results(job.id)[0].summary}")

    run("op/mul/scalar")
    what = f"an output of {BIG_OUTPUT_MB} MB"
    with _growth(lab, "api", what, 3 * BIG_OUTPUT_MB), _growth(lab, "scheduler", what, 3 * BIG_OUTPUT_MB):
        run(BIG_OUTPUT)


def main(cells: int = MAX_CELLS) -> None:
    """Submits, times out, shows, reports, cancels and deletes a job of this many cells, and judges a large output."""
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as lab:
        headers = {"Authorization": f"Bearer {lab.variables['HEXRIG_TOKEN']}"}
        with httpx.Client(base_url=lab.client.url, headers=headers, timeout=600) as http:
            _largest_job(lab, http, cells)
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as lab:
        _big_output(lab)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
