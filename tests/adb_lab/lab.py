"""An adb server and its phones, on a network that has nothing else.

adbd listens on every interface and asks for no key, so the host never sees its port: only the server's,
through a forwarder.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from shlex import join, quote
from typing import Self

from hexrig_agent.adb import AdbServer
from tests.adb_lab.forwarder import Forwarder, Tap
from tests.adb_lab.namespace import Namespace
from tests.adb_lab.packages import ADB, fetch_packages, library_path
from tests.adb_lab.phone import VirtualPhone
from tests.waiting import wait_for

FIRST_PHONE_PORT = 5601
GIVE_UP_AFTER_S = 60.0


class AdbLab:
    """A context manager. The server answers at `host` and `port`."""

    host = "127.0.0.1"

    def __init__(self, cache: Path) -> None:
        self._packages = fetch_packages(cache)
        self._phones: list[VirtualPhone] = []
        self._server: Namespace | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Not pytest's folder, whose path can be too long for a Unix socket.
            self._folder = Path(tempfile.mkdtemp(prefix="adb-lab-"))
            stack.callback(shutil.rmtree, self._folder)
            self._socket = self._folder / "adb.sock"
            self._network = Namespace(self._folder / "network.log")
            stack.callback(self._network.close)
            self.start_server()
            stack.callback(self.stop_server)
            forwarder = Forwarder(self._socket)
            stack.callback(forwarder.close)
            self.port = forwarder.port
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def tapped_port(self, tap: Tap) -> int:
        """Another way to the server."""
        forwarder = Forwarder(self._socket, tap)
        self._stack.callback(forwarder.close)
        return forwarder.port

    def adb(self, *arguments: str | Path) -> None:
        """Run the real adb command, straight to the server's socket."""
        command = [self._packages / ADB, "-L", f"localfilesystem:{self._socket}", *arguments]
        environment = {"HOME": str(self._folder), "LD_LIBRARY_PATH": library_path(self._packages)}
        subprocess.run(command, env=environment, check=True, capture_output=True, stdin=subprocess.DEVNULL)

    def write_command(self, folder: Path) -> None:
        """Write a command `adb` into a folder, which reaches this lab's server and no other."""
        command = join([str(self._packages / ADB), "-L", f"localfilesystem:{self._socket}"])
        environment = f"HOME={quote(str(self._folder))} LD_LIBRARY_PATH={quote(library_path(self._packages))}"
        (folder / "adb").write_text(f'#!/bin/sh\n{environment} exec {command} "$@"\n')
        (folder / "adb").chmod(0o755)

    def start_server(self) -> None:
        self._socket.unlink(missing_ok=True)
        self._server = Namespace(
            self._folder / "server.log",
            self._network,
            command=[
                str(self._packages / ADB),
                "-L",
                f"localfilesystem:{self._socket}",
                "server",
                "nodaemon",
            ],
            env={
                # A developer's own phones and keys are none of this server's business.
                "ADB_EMU": "0",
                "ADB_MDNS": "0",
                "ADB_USB": "0",
                "HOME": str(self._folder),
                "TMPDIR": str(self._folder),
                "LD_LIBRARY_PATH": library_path(self._packages),
            },
            address=str(self._socket),
        )

    def stop_server(self) -> None:
        """A server that is started afterwards has no phones until they are plugged in again."""
        if self._server:
            self._server.close()
            self._server = None

    def add_phone(self, soc: str = "SM8650", visible: Sequence[Path] = (), disk_mb: int | None = None) -> VirtualPhone:
        """Boot a phone and plug it in. It can read the host's folders in `visible`, at the same paths."""
        port = FIRST_PHONE_PORT + len(self._phones)
        phone = VirtualPhone(self._folder / f"phone-{port}", port, self._packages, self._network, visible)
        self._phones.append(phone)
        self._stack.callback(phone.kill)
        phone.set_soc(soc)
        if disk_mb:
            phone.mount_disk(disk_mb)
        phone.boot()
        self.plug(phone)
        return phone

    def plug(self, phone: VirtualPhone) -> None:
        server = AdbServer(self.host, self.port)
        with server.call("plugging in", GIVE_UP_AFTER_S) as call:
            call.connect(phone.serial)
        wait_for(lambda: server.states().get(phone.serial) == "device", f"{phone.serial} is online")

    def unplug(self, phone: VirtualPhone) -> None:
        with AdbServer(self.host, self.port).call("unplugging", GIVE_UP_AFTER_S) as call:
            call.disconnect(phone.serial, raise_error=True)
