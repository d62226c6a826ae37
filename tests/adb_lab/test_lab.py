"""adbd is a shell without a password, so the lab's isolation is tested too."""

import os
import sys
from pathlib import Path

import psutil
import pytest

from hexrig_agent.adb import AdbServer, Link
from tests.adb_lab.lab import AdbLab
from tests.servers.programs import CACHE

pytestmark = pytest.mark.real


def test_phone_has_nothing_of_the_hosts_but_what_it_was_shown(tmp_path: Path) -> None:
    for name in ("shown", "hidden"):
        (tmp_path / name).mkdir()
    with AdbLab(CACHE) as lab:
        link = Link(AdbServer(lab.host, lab.port), lab.add_phone(visible=[tmp_path / "shown"]).serial)

        def shell(script: str) -> str:
            return link.shell("looking around", script).decode().strip()

        assert shell(f"ls {tmp_path}") == "shown"
        assert "Read-only" in shell(f"touch {tmp_path}/shown/file 2>&1; true")
        for kind in ("net", "mnt", "pid"):
            assert shell(f"readlink /proc/self/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")  # noqa: PTH115
        assert shell("grep -o '[a-z0-9]*:' /proc/net/dev") == "lo:"
        vsock = "import socket; socket.socket(socket.AF_VSOCK)"
        assert "Address family not supported" in shell(f"{sys.executable} -c '{vsock}' 2>&1; true")


def test_nothing_outlives_the_lab() -> None:
    before = set(psutil.Process().children(recursive=True))
    with AdbLab(CACHE) as lab:
        lab.add_phone().freeze()
        started = set(psutil.Process().children(recursive=True)) - before
        assert {"adb", "adbd"} <= {process.name() for process in started}
    assert [process for process in started if process.is_running()] == []
