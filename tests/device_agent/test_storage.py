"""A phone with a small disk of its own."""

import os
from pathlib import Path

import pytest

from hexrig.observation import Cause, Stage
from hexrig_agent.attempt import Order
from hexrig_agent.fitness import MB
from hexrig_agent.scripts import TOOLCHAINS
from hexrig_agent.toolchains import Toolchains, folder_of
from tests.adb_lab.lab import AdbLab
from tests.device_agent.bench import Bench
from tests.device_agent.orders import ECHO

pytestmark = pytest.mark.real


@pytest.fixture
def bench(adb_lab: AdbLab, tmp_path: Path) -> Bench:
    bench = Bench(adb_lab, adb_lab.add_phone(disk_mb=8), tmp_path)
    bench.toolchains = Toolchains(reserve_bytes=MB)
    return bench


def order_with(bench: Bench, library_mb: int) -> Order:
    return bench.store.order(bench.store.toolchain(ECHO) | {"big.so": bench.store.put(os.urandom(library_mb * MB))})


def test_least_recently_used_toolchain_makes_room(bench: Bench) -> None:
    first, second, third = (order_with(bench, 3) for _ in range(3))
    for order in (first, second, first, third):
        assert bench.run(order).observation.failure is None
    kept = {f"{TOOLCHAINS}/{path.name}" for path in bench.phone.path(TOOLCHAINS).iterdir()}
    assert kept == {folder_of(first.android_files), folder_of(third.android_files)}
    assert bench.run(second).observation.failure is None


def test_full_disk_is_the_labs_fault_and_passes_with_it(bench: Bench) -> None:
    bench.phone.fill_disk()
    failure = bench.run_script(ECHO).observation.failure
    assert (failure.stage, failure.cause) == (Stage.SETUP, Cause.LAB)
    assert "is full" in failure.message
    bench.phone.free_disk()
    assert bench.run_script(ECHO).observation.failure is None


def test_disk_that_fills_during_the_run_is_not_a_lost_phone(bench: Bench) -> None:
    observation = bench.run_script(f"cat /dev/zero >ballast; {ECHO}").observation
    assert (observation.failure.cause, observation.lost_phone) == (Cause.LAB, False)
