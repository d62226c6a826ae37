"""The lab as pytest fixtures. A conftest.py takes them with `from tests.adb_lab.fixtures import *`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.adb_lab.android import make_android_build, make_executorch_build, make_full_sdk
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.phone import VirtualPhone
from tests.servers.programs import CACHE

__all__ = ["adb_lab", "android_build", "emulator_phone", "executorch_build", "full_sdk", "wheel_sdk"]

SDK_VERSION = "2.51.0"


@pytest.fixture
def adb_lab() -> Iterator[AdbLab]:
    """A running adb server without phones."""
    with AdbLab(CACHE) as lab:
        yield lab


@pytest.fixture
def emulator_phone(adb_lab: AdbLab, wheel_sdk: Path) -> VirtualPhone:
    """An SM8650 on `adb_lab`, which can run either build with `full_sdk`."""
    return adb_lab.add_phone("SM8650", visible=[wheel_sdk])


@pytest.fixture(scope="session")
def wheel_sdk() -> Path:
    return fetch_sdk(SDK_VERSION, CACHE)


@pytest.fixture(scope="session")
def full_sdk(wheel_sdk: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """For `hexrig toolchain add --sdk-root`."""
    return make_full_sdk(tmp_path_factory.mktemp("qairt"), wheel_sdk, SDK_VERSION)


@pytest.fixture(scope="session")
def android_build(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """For `hexrig toolchain add --android-build`, with hexrig's own runner."""
    return make_android_build(tmp_path_factory.mktemp("build-android"))


@pytest.fixture(scope="session")
def executorch_build(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The same, with the imitation of ExecuTorch's runner."""
    return make_executorch_build(tmp_path_factory.mktemp("build-executorch"))
