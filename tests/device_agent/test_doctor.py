import shlex
from pathlib import Path

import pytest

from hexrig.devices import unknown_soc_advice
from hexrig.runtime.settings import Settings
from hexrig.work import Phone
from hexrig_agent.adb import AdbServer
from hexrig_agent.doctor import Outcome, examine
from tests.adb_lab.lab import AdbLab

pytestmark = pytest.mark.real


def to_fix(lab: AdbLab, home: Path) -> dict[tuple[str, str], str]:
    findings = examine(Settings(home=home, cache=home, phone_min_free_mb=1), None, AdbServer(lab.host, lab.port))
    return {(found.subject, found.step): found.text for found in findings if found.outcome is Outcome.FIX}


def test_each_phones_fault_is_found_at_its_step(adb_lab: AdbLab, tmp_path: Path) -> None:
    adb_lab.add_phone()
    unknown, full, old = adb_lab.add_phone("MT6989"), adb_lab.add_phone(disk_mb=2), adb_lab.add_phone()
    full.fill_disk()
    old.path("/system/bin/flock").unlink()
    found = to_fix(adb_lab, tmp_path)
    expected = {
        ("host", "service"): "set HEXRIG_URL",
        (unknown.serial, "SoC"): f"hexrig devices set {unknown.serial} --soc",
        (full.serial, "condition"): "storage is full",
        (full.serial, "files"): "has room",
        (old.serial, "commands"): "lacks flock",
    }
    assert found.keys() == expected.keys()
    assert [step for step, words in expected.items() if words not in found[step]] == []


def test_advice_quotes_a_wireless_serial() -> None:
    serial = "adb-R5CX1-a1b2C3 (2)._adb-tls-connect._tcp"
    assert shlex.split(unknown_soc_advice(Phone(serial=serial)).split("`")[1])[3] == serial


def test_host_without_phones_a_server_or_a_folder_is_told_so(adb_lab: AdbLab, tmp_path: Path) -> None:
    assert "USB debugging" in to_fix(adb_lab, tmp_path)["host", "phones"]
    adb_lab.stop_server()
    (tmp_path / "file").touch()
    found = to_fix(adb_lab, tmp_path / "file")
    assert "start-server" in found["host", "adb server"]
    assert "HEXRIG_HOME" in found["host", "results folder"]
