"""Times hexrig against a loop over ExecuTorch, on the same cells and cores."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from itertools import product
from pathlib import Path, PurePosixPath
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.running import HEXRIG, Running, report, running
from hexrig.runtime.settings import load_settings
from hexrig.toolchain import Build
from hexrig_catalogue.catalogue import find_cases
from hexrig_workers.toolchains.linked_environments import patched_environment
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
BUILDER = PurePosixPath("backends/qualcomm/builders/op_mean_dim.py")
CORES = len(os.sched_getaffinity(0))
LOOP = [sys.executable, "-m", "benchmarks.plain_loop"]
ALONE = os.environ | {"QNN_SDK_ROOT": "unset", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Cell = tuple[str, str, str]


def _timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def _requests(cells: list[Cell]) -> list[dict[str, object]]:
    cache = load_settings().cache
    return [
        {"case": find_cases(case)[0].definition.with_defaults(), "soc": soc, "sdk_root": str(fetch_sdk(sdk, cache))}
        for case, soc, sdk in cells
    ]


def _cold_scripts_s(cells: list[Cell]) -> float:
    """Gives the seconds that a new process for each cell takes, with one on each core. A cell may fail."""

    def run(request: dict[str, object]) -> None:
        subprocess.run(
            [*LOOP, "cold"], input=json.dumps(request), capture_output=True, text=True, env=ALONE, check=False
        )

    requests = _requests(cells)
    with ThreadPoolExecutor(CORES) as pool:
        return _timed(lambda: list(pool.map(run, requests)))


def _warm_loop_s(cells: list[Cell]) -> float:
    """Gives the seconds that the plain loop takes, with its start-up. Each core's process takes the next cell."""
    requests = _requests(cells)
    waiting = iter(requests)

    def feed(_: int) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*LOOP, "warm"], text=True, env=ALONE, **pipes) as process:
            assert process.stdout
            process.stdout.readline()
            for request in waiting:
                print(json.dumps(request), file=process.stdin, flush=True)
                if process.stdout.readline() != "0\n":
                    raise RuntimeError(f"the baseline failed on {request}")
            process.kill()

    with ThreadPoolExecutor(CORES) as pool:
        return _timed(lambda: list(pool.map(feed, range(CORES))))


def _edited(builder: PurePosixPath, version: int) -> bytes:
    """Gives a builder that names its op differently, so that each of its cases must be compiled anew."""
    source = Path(str(metadata.distribution("executorch").locate_file(f"executorch/{builder}"))).read_text()
    edited, count = re.subn(r"(PyQnnOpWrapper\(\s*node\.name)", rf"\1 + '_{version}'" if version else r"\1", source)
    assert count
    return edited.encode()


def _patched_sweep_s(lab: Running, folder: Path, sweep: dict[str, Any]) -> float:
    def run() -> None:
        python = patched_environment(Path(sys.executable), folder, {BUILDER: _edited(BUILDER, 1)})
        lab.client.add_build(Build(name="patched", kind="python", source=str(python)))
        lab.run(**sweep, builds=["patched"])

    return _timed(run)


def _saves_s(lab: Running, root: Path) -> tuple[list[float], list[str]]:
    """Saves a builder of a checkout again and again. Gives the seconds until each table, and its cases."""
    (root / BUILDER).parent.mkdir(parents=True)
    (root / BUILDER).write_bytes(_edited(BUILDER, 0))
    for command in ("init", "add .", "-c user.name=hexrig -c user.email=hexrig@example.invalid commit -m Base"):
        subprocess.run(["git", *command.split()], cwd=root, check=True, capture_output=True)
    options = ["--patched", str(root), "--precision", "8a8w", "--sdk", ONE_SDK[0], "--max-cases", str(len(CASES))]
    service = {"HEXRIG_URL": lab.client.url, "HEXRIG_TOKEN": lab.token, "HEXRIG_HOME": str(root.parent / "home")}

    def save(version: int) -> None:
        (root / BUILDER).write_bytes(_edited(BUILDER, version))
        subprocess.run([*HEXRIG, "before-after", *options], env=os.environ | service, check=True, capture_output=True)

    times_s = [_timed(partial(save, version)) for version in range(1, REPEATS + 2)]
    cases = sorted({result.case for result in lab.client.results(next(iter(lab.client.jobs())).id)})
    assert len(cases) == len(CASES)
    return times_s, cases


def _compare(what: str, baseline_s: float, hexrig_s: float, target: str) -> None:
    report(what, f"{baseline_s:6.1f} s / {hexrig_s:5.1f} s = {baseline_s / hexrig_s:4.1f} times", target)


def main() -> None:
    """Times a sweep on the release and on a patched checkout, a narrow job, one cell, and `before-after`."""
    for sdk in SDKS:
        fetch_sdk(sdk, load_settings().cache)
    sweep = {"cases": CASES, "precisions": ["8a8w"], "socs": SOCS, "sdks": SDKS}
    one_cell = sweep | {"cases": ONE_CASE, "socs": ONE_SOC, "sdks": ONE_SDK, "fresh": True}

    with TemporaryDirectory() as name:
        folder, started = Path(name), time.monotonic()
        with running() as lab:
            lab.run(**sweep)
            sweep_s = time.monotonic() - started
            again_s = _timed(lambda: lab.run(**sweep))
            cell_s = median(_timed(lambda: lab.run(**one_cell)) for _ in range(REPEATS))
            after_release_s = _patched_sweep_s(lab, folder / "after-release", sweep)
            (first_save_s, *saves_s), picked = _saves_s(lab, folder / "checkout")
        started = time.monotonic()
        with running() as lab:
            _patched_sweep_s(lab, folder / "alone", sweep)
            patched_s = time.monotonic() - started
    started = time.monotonic()
    with running() as lab:
        lab.run(**sweep | {"socs": ONE_SOC, "sdks": ONE_SDK})
        narrow_s = time.monotonic() - started

    _compare("the same job again, against its first run", sweep_s, again_s, "20")
    _compare("the sweep on the release, against a patched checkout", sweep_s, patched_s, "0.8")
    cold_s = median(_cold_scripts_s(list(product(ONE_CASE, ONE_SOC, ONE_SDK))) for _ in range(REPEATS))
    _compare("one cell on a running service, against a cold script", cold_s, cell_s, "4")
    _compare("20 cases, one SoC, one SDK", _warm_loop_s(list(product(CASES, ONE_SOC, ONE_SDK))), narrow_s, "2.5")
    both_sides_s = _cold_scripts_s(2 * list(product(picked, ONE_SOC, ONE_SDK)))
    _compare("from saving a builder to the table of its 20 cases", both_sides_s, median(saves_s), "10")
    _compare("the same at the first save, which also runs the base", both_sides_s, first_save_s, "")
    loop_s = _warm_loop_s(list(product(CASES, SOCS, SDKS)))
    _compare("20 cases × 5 SoCs × 4 SDKs", loop_s, sweep_s, "10")
    _compare("the same on a checkout with one patched builder", loop_s, patched_s, "9")
    _compare("that on a running service that has the release's results", loop_s, after_release_s, "")
