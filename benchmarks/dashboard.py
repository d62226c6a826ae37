"""Times the matrix and a comparison of two sweeps, over HTTP, at two sizes of history in PostgreSQL.

`python -m benchmarks.dashboard SMALL LARGE` takes other sizes.
"""

import os
import sys
import time
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import httpx

from benchmarks.running import Running, report, running
from benchmarks.stored_results import CASES, SOCS, Stored, fill
from hexrig_service.store.database import Database
from tests.servers.postgresql import PostgreSQL

SIZES = (200_000, 2_000_000)
ROUNDS = 9
MAX_MS = 300
MAX_GROWTH = 2


class Timing(NamedTuple):
    """How long a page takes: the median by the clock, and the mean of the service's CPU time."""

    wall_ms: float
    cpu_ms: float
    """The service's own: reading rows and rendering them, without the database's."""


class Probe(NamedTuple):
    """A page to time, with a text that it must hold at least so many times."""

    path: str
    must_hold: str
    """A text that the page must show, so that an empty page is never timed."""
    at_least: int = 1
    has_target: bool = True


def _probes(stored: Stored) -> dict[str, Probe]:
    matrix = f"/ui/matrix?sdk={stored.sdks[-1]}&precision=8a8w"
    return {
        "matrix, ops closed": Probe(matrix, f"{CASES:,} cases"),
        f"matrix, {CASES:,} cases × {len(SOCS)} SoCs open": Probe(
            f"{matrix}&ops=open", "/ui/results/", CASES * len(SOCS)
        ),
        "comparison of two sweeps": Probe(
            f"/ui/compare?base=job:{stored.jobs[-2]}&candidate=job:{stored.jobs[-1]}", "regressed"
        ),
        "overview": Probe("/", "Pass rate", has_target=False),
    }


def _timed(service: Running, http: httpx.Client, probe: Probe) -> Timing:
    if http.get(probe.path).raise_for_status().text.count(probe.must_hold) < probe.at_least:
        raise RuntimeError(f"{probe.path} does not show what it should")
    walls_ms, cpu_before_s = [], sum(service.process.cpu_times()[:2])
    for _ in range(ROUNDS):
        started = time.perf_counter()
        http.get(probe.path).raise_for_status()
        walls_ms.append(1000 * (time.perf_counter() - started))
    return Timing(median(walls_ms), 1000 * (sum(service.process.cpu_times()[:2]) - cpu_before_s) / ROUNDS)


def _at_size(results: int) -> dict[str, tuple[Probe, Timing]]:
    with PostgreSQL() as server:
        url = server.url(server.new_database())
        database = Database(url)
        database.migrate()
        stored = fill(database, results)
        database.close()
        with patch.dict(os.environ, HEXRIG_DATABASE_URL=url), running("serve") as service:
            headers = {"Authorization": f"Bearer {service.token}"}
            with httpx.Client(base_url=service.client.url, headers=headers, timeout=600) as http:
                found = {name: (probe, _timed(service, http, probe)) for name, probe in _probes(stored).items()}
    print(f" at {stored.results:,} results", flush=True)
    for name, (probe, timing) in found.items():
        figure = f"{timing.wall_ms:.0f} ms, with {timing.cpu_ms:.0f} ms of the service's CPU"
        report(name, figure, f"under {MAX_MS} ms" if probe.has_target else "")
    return found


def main(sizes: tuple[int, ...] = SIZES) -> None:
    """Times each page at a small and a large number of results, and prints how much slower the large one is."""
    small, large = map(_at_size, sizes)
    print(" the larger against the smaller", flush=True)
    for name, (probe, timing) in large.items():
        report(
            name,
            f"{timing.wall_ms / small[name][1].wall_ms:.2f}×",
            f"at most {MAX_GROWTH}×" if probe.has_target else "",
        )


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])) or SIZES)
