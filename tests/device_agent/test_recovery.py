"""When the agent reboots a phone by itself, through a real adb server and adbd."""

import threading
from pathlib import Path

import pytest

from hexrig.work import Remedy
from hexrig_agent import recovery
from hexrig_agent.adb import AdbServer, Link
from tests.adb_lab.lab import AdbLab

pytestmark = pytest.mark.real

REBOOTS = "/data/local/tmp/reboots"


@pytest.fixture
def server(adb_lab: AdbLab) -> AdbServer:
    return AdbServer(adb_lab.host, adb_lab.port, patience_s=2)


@pytest.fixture
def rebooter(server: AdbServer, monkeypatch: pytest.MonkeyPatch) -> recovery.Recovery:
    """A reboot is due at each failure."""
    for name, value in {"FAILURES_BEFORE_REMEDY": 1, "REMEDY_INTERVAL_S": 0, "LADDER": (Remedy.REBOOT,)}.items():
        monkeypatch.setattr(recovery, name, value)
    (stopped := threading.Event()).set()
    return recovery.Recovery(server, stopped)


def test_phone_whose_shell_is_silent_is_rebooted_once(adb_lab: AdbLab, rebooter: recovery.Recovery) -> None:
    phone = adb_lab.add_phone()
    phone.set_command("flock", "exec sleep 600")
    for _ in range(2):
        rebooter.failed(phone.serial)
    assert phone.path(REBOOTS).read_text() == "reboot\n"


def test_reboot_that_did_not_reach_the_phone_is_tried_again(adb_lab: AdbLab, rebooter: recovery.Recovery) -> None:
    phone = adb_lab.add_phone()
    adb_lab.unplug(phone)
    rebooter.failed(phone.serial)
    adb_lab.plug(phone)
    rebooter.failed(phone.serial)
    assert phone.path(REBOOTS).read_text() == "reboot\n"


def test_phone_that_another_agent_uses_is_not_rebooted(
    adb_lab: AdbLab, server: AdbServer, rebooter: recovery.Recovery
) -> None:
    phone = adb_lab.add_phone()
    with Link(server, phone.serial).hold():
        rebooter.failed(phone.serial)
    assert not phone.path(REBOOTS).exists()


@pytest.mark.usefixtures("rebooter")
def test_reset_command_is_only_for_a_phone_that_adb_cannot_reboot_and_is_repeated_until_it_works(
    adb_lab: AdbLab, server: AdbServer, tmp_path: Path
) -> None:
    reachable, lost = adb_lab.add_phone(), adb_lab.add_phone()
    adb_lab.unplug(lost)
    fails_once = ["sh", "-c", 'echo "$1" >>"$0"; [ "$(wc -l <"$0")" -gt 1 ]', str(tmp_path / "resets")]
    (stopped := threading.Event()).set()
    resetter = recovery.Recovery(server, stopped, fails_once)
    for serial in (reachable.serial, *[lost.serial] * 4):
        resetter.failed(serial)
    assert (tmp_path / "resets").read_text().split() == [lost.serial] * 2
