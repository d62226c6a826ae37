"""Times hexrig against a loop over ExecuTorch, on the same cells and cores."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from statistics import median

from benchmarks.running import report, running
from hexrig.runtime.settings import load_settings
from hexrig_catalogue.catalogue import find_cases
from hexrig_workers.toolchains.sdks import fetch_sdk

# Mostly healthy, with a fusion, fallbacks and mismatches among them, as in a nightly.
CASES = [
    *("op/add/broadcast", "op/avg_pool2d/padded", "op/bmm/small", "op/cat/two-ranges", "op/conv2d/3x3-padded"),
    *("op/div/positive-divisor", "op/gelu/exact", "op/layer_norm/affine", "op/linear/bias", "op/mean/dim-0"),
    *("op/mul/same-shape", "op/permute/rank4", "op/sigmoid/rank2", "op/softmax/last-dim"),
    *("report/conv-full-cat", "report/conv-leaky-relu-fusion", "report/linear-split-weight"),
    *("report/max-pool-negative-border", "report/rank6-window-partition", "report/where-two-scalars"),
]
SOCS = ["SM8450", "SM8550", "SM8650", "SM8750", "SM8850"]
SDKS = ["2.47.0", "2.48.40", "2.50.40", "2.51.0"]
ONE_CASE, ONE_SOC, ONE_SDK = ["op/conv2d/3x3-padded"], ["SM8650"], ["2.51.0"]
REPEATS = 3

Cell = tuple[str, str, str]


def _timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def _loop(mode: str, cells: list[Cell]) -> tuple[float, float]:
    """Runs cells through the plain loop, and gives the seconds until its processes were warm, and from then on.

    Each core's process takes the next cell.
    """
    cache = load_settings().cache
    requests = [
        {"case": find_cases(case)[0].definition.with_defaults(), "soc": soc, "sdk_root": str(fetch_sdk(sdk, cache))}
        for case, soc, sdk in cells
    ]
    waiting = iter(requests)

    def feed(_: int) -> float:
        with subprocess.Popen(
            [sys.executable, "-m", "benchmarks.plain_loop", mode],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | {"QNN_SDK_ROOT": "unset", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        ) as process:
            assert process.stdout
            process.stdout.readline()
            warm_at = time.monotonic()
            for request in waiting:
                print(json.dumps(request), file=process.stdin, flush=True)
                if process.stdout.readline() != "0\n":
                    raise RuntimeError(f"the baseline failed on {request}")
            process.kill()
        return warm_at

    processes, started = min(len(cells), len(os.sched_getaffinity(0))), time.monotonic()
    with ThreadPoolExecutor(processes) as pool:
        warm_at = max(pool.map(feed, range(processes)))
    return warm_at - started, time.monotonic() - warm_at


def _sweep_by_loop_s(in_full: bool) -> float:
    """Gives the seconds that the plain loop takes for the whole sweep.

    The loop shares nothing between cells, so a quarter of them, spread evenly over the SDKs, tells the rest.
    """
    every_cell = list(product(CASES, SOCS, SDKS))
    sample = [(case, soc, SDKS[at % len(SDKS)]) for at, (case, soc) in enumerate(product(CASES, SOCS))]
    cells = every_cell if in_full else sample
    start_up_s, cells_s = _loop("warm", cells)
    return start_up_s + cells_s * len(every_cell) / len(cells)


def _compare(what: str, baseline_s: float, hexrig_s: float, target: str) -> None:
    report(what, f"{baseline_s:6.1f} s / {hexrig_s:5.1f} s = {baseline_s / hexrig_s:4.1f} times", target)


def main(in_full: bool = False) -> None:
    """Times a sweep, its repeat, a narrow job and one cell. With `in_full`, the loop runs every cell of the sweep."""
    for sdk in SDKS:
        fetch_sdk(sdk, load_settings().cache)
    sweep = {"cases": CASES, "precisions": ["8a8w"], "socs": SOCS, "sdks": SDKS}
    one_cell = sweep | {"cases": ONE_CASE, "socs": ONE_SOC, "sdks": ONE_SDK, "fresh": True}

    started = time.monotonic()
    with running() as lab:
        lab.run(**sweep)
        sweep_s = time.monotonic() - started
        again_s = _timed(lambda: lab.run(**sweep))
        cell_s = median(_timed(lambda: lab.run(**one_cell)) for _ in range(REPEATS))
    started = time.monotonic()
    with running() as lab:
        lab.run(**sweep | {"socs": ONE_SOC, "sdks": ONE_SDK})
        narrow_s = time.monotonic() - started

    _compare("the same job again, against its first run", sweep_s, again_s, "20")
    cold_s = median(sum(_loop("cold", list(product(ONE_CASE, ONE_SOC, ONE_SDK)))) for _ in range(REPEATS))
    _compare("one cell on a running service, against a cold script", cold_s, cell_s, "4")
    _compare("20 cases, one SoC, one SDK", sum(_loop("warm", list(product(CASES, ONE_SOC, ONE_SDK)))), narrow_s, "1")
    _compare("20 cases × 5 SoCs × 4 SDKs", _sweep_by_loop_s(in_full), sweep_s, "8")
