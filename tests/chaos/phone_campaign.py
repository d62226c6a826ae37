"""Runs one job on eight real adbd processes, then repeats it under faults, and counts what came of it."""

import random
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hexrig.attempt import Attempt, AttemptOutcome
from hexrig.case import Expectation, OpCase, TensorSpec
from hexrig.job import JobRequest
from hexrig.result import Result, Verdict
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.adb_lab.android import make_android_build, make_full_sdk
from tests.adb_lab.fixtures import SDK_VERSION
from tests.adb_lab.lab import AdbLab
from tests.chaos.phone_faults import FAULTS, HARMLESS, Fault, Saboteur
from tests.deployment.compose import Deployment
from tests.servers.programs import CACHE

SOCS = ("SM8550", "SM8650")
PHONES = 8
AGENTS = ("agent-1", "agent-2")
SETTINGS = {"HEXRIG_LEASE_PERIOD_S": "15", "HEXRIG_ADB_PATIENCE_S": "4", "HEXRIG_PHONE_MIN_FREE_MB": "4"}
DISK_MB = 32
# Enough to keep every phone busy, and few enough that the faults fall where the seed put them.
CELLS_IN_FLIGHT = 48
MAX_INFRA_SHARE = 0.01
GIVE_UP_AFTER_S = 1800
POLL_INTERVAL_S = 1.0


@dataclass(frozen=True)
class Size:
    cells: int
    rounds_of_faults: int
    cases: tuple[str | OpCase, ...]
    precisions: tuple[str, ...]


# No quantized or fp16 mul reaches this, so it is a mismatch with any SDK.
TOO_STRICT = OpCase(
    id="chaos/too-strict",
    op="aten.mul.Tensor",
    args=[TensorSpec(shape=(4, 64))] * 2,
    expect=Expectation(min_sqnr_float_db=120),
)
SHORT = Size(100, 1, ("op/add/same-shape", "op/conv2d/3x3-padded", TOO_STRICT), ("8a8w",))
FULL = Size(500, 3, SHORT.cases, ("8a8w", "fp16"))


@dataclass(frozen=True)
class Tally:
    size: Size
    cells: int
    baseline: list[Result]
    results: list[Result]
    runs: dict[int, list[Attempt]]
    """Each cell's attempts on phones."""
    struck: dict[int, Fault]

    @property
    def with_one_result(self) -> int:
        results = Counter(result.id for result in self.results)
        judged = {cell: sum(run.outcome is AttemptOutcome.OBSERVED for run in runs) for cell, runs in self.runs.items()}
        return sum(count == 1 and judged[cell] <= 1 for cell, count in results.items())

    @property
    def infra_errors(self) -> int:
        return sum(result.verdict is Verdict.INFRA_ERROR for result in self.results)

    @property
    def changed(self) -> list[Result]:
        expected = {(each.case, each.recipe, each.soc): (each.verdict, each.accuracy) for each in self.baseline}
        judged = (each for each in self.results if each.verdict is not Verdict.INFRA_ERROR)
        return [each for each in judged if (each.verdict, each.accuracy) != expected[each.case, each.recipe, each.soc]]

    @property
    def phones(self) -> int:
        return len({result.serial for result in self.results if result.serial})

    def problems(self) -> list[str]:
        verdicts = {result.verdict for result in self.baseline}
        checks = {
            "the run without faults lacks a pass or a mismatch": not verdicts >= {Verdict.PASS, Verdict.MISMATCH},
            "too few cells": self.cells < self.size.cells,
            "too few faults": len(self.struck) != len(FAULTS) * self.size.rounds_of_faults,
            "a cell never reached a phone": not all(self.runs.values()),
            "a phone ran nothing": self.phones != PHONES,
            "a cell has no result, or several": self.with_one_result != self.cells,
            "too many are infra_error": self.infra_errors > MAX_INFRA_SHARE * self.cells,
        }
        problems = [problem for problem, is_so in checks.items() if is_so]
        problems += [f"cell {result.id} is {result.verdict}: {result.summary}" for result in self.changed]
        for cell, fault in self.struck.items():
            if fault.harm not in HARMLESS and not any(run.fault for run in self.runs.get(cell, ())):
                problems.append(f"{fault} went unnoticed in cell {cell}")
        return problems

    def __str__(self) -> str:
        retried = sum(len(runs) > 1 for runs in self.runs.values())
        same = len(self.results) - self.infra_errors - len(self.changed)
        return (
            f"{self.cells} cells on {self.phones} phones, {len(self.struck)} faults, {retried} cells retried: "
            f"{self.with_one_result} with exactly one result, {self.infra_errors} infra_error, "
            f"{same} as without faults, {len(self.changed)} different"
        )


def run_campaign(size: Size, seed: int, folder: Path) -> Tally:
    wheel = fetch_sdk(SDK_VERSION, CACHE)
    sdk, build = make_full_sdk(folder / "qairt", wheel, SDK_VERSION), make_android_build(folder / "build-android")
    request = JobRequest(cases=size.cases, precisions=size.precisions, socs=SOCS, sdks=[SDK_VERSION], run_on="device")
    deadline = time.monotonic() + GIVE_UP_AFTER_S
    with AdbLab(CACHE) as lab, Deployment(folder, **SETTINGS) as deployment:
        client = deployment.client
        deployment.start("worker")
        deployment.admit_agents()
        phones = [lab.add_phone(SOCS[index % len(SOCS)], [wheel], DISK_MB) for index in range(PHONES)]
        saboteur = Saboteur(deployment, phones)
        deployment.run("api", "toolchain", "add", "--sdk-root", sdk, "--android-build", build)
        # Both agents see every phone.
        for agent in AGENTS:
            port = lab.tapped_port(partial(saboteur.tap, agent))
            addresses = [f"--connect={phone.serial}" for phone in phones]
            deployment.start(agent, f"--name={agent}", f"--adb-port={port}", *addresses)

        first = client.submit(request)
        while not client.job(first.id).state.has_ended:
            _pause(deployment, deadline)
        baseline = client.results(first.id)
        deployment.wait_until_healthy(*AGENTS)
        print(f"without faults: {', '.join(f'{n} {v}' for v, n in client.job(first.id).verdicts.items())}", flush=True)

        cells, results = _under_faults(deployment, request, saboteur, size, random.Random(seed), deadline)
        runs = {each.id: [a for a in client.attempts(each.id) if a.step == "execute"] for each in results}
        return Tally(size, cells, baseline, results, runs, saboteur.struck)


def _under_faults(
    deployment: Deployment, request: JobRequest, saboteur: Saboteur, size: Size, chance: random.Random, deadline: float
) -> tuple[int, list[Result]]:
    plan = sorted((chance.randrange(size.cells * 3 // 4), fault) for fault in FAULTS * size.rounds_of_faults)
    client = deployment.client
    cells, results, running = 0, list[Result](), list[str]()
    while running or cells < size.cells or plan or not saboteur.is_done():
        while plan and plan[0][0] <= len(results):
            saboteur.arm(plan.pop(0)[1])
        # A fault that waits for its moment needs only a trickle of cells.
        in_flight = CELLS_IN_FLIGHT if cells < size.cells else int(bool(plan or saboteur.is_armed))
        while cells - len(results) < in_flight:
            with saboteur.service_lock:
                job = client.submit(request)
            cells += job.cells
            running.append(job.id)
        _pause(deployment, deadline)
        for job_id in [job_id for job_id in running if client.job(job_id).state.has_ended]:
            running.remove(job_id)
            results += client.results(job_id)
        saboteur.ended = {result.id for result in results}
    return cells, results


def _pause(deployment: Deployment, deadline: float) -> None:
    deployment.check_alive()
    if time.monotonic() > deadline:
        raise TimeoutError(f"the cells did not end within {GIVE_UP_AFTER_S} s")
    time.sleep(POLL_INTERVAL_S)
