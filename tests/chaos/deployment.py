"""hexrig's parts as processes of their own, each of which can be killed and started again."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Self

from hexrig.client import Client

HEXRIG = [sys.executable, "-m", "hexrig_cli"]
TOKEN = "chaos-secret"
PATIENCE_S = 300
SETTINGS = {"HEXRIG_LEASE_PERIOD_S": "15", "HEXRIG_ADB_PATIENCE_S": "4", "HEXRIG_PHONE_MIN_FREE_MB": "4"}


class Deployment:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.client = Client(f"http://127.0.0.1:{self._port}", TOKEN, PATIENCE_S)
        self._folder = folder
        own = {"HEXRIG_HOME": str(folder / "home"), "HEXRIG_URL": self.client.url, "HEXRIG_TOKEN": TOKEN}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HEXRIG_")}
        cache = {name: value for name, value in os.environ.items() if name == "HEXRIG_CACHE"}
        self._environment = inherited | cache | SETTINGS | own
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._arguments: dict[str, tuple[str, ...]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for process in reversed(self._processes.values()):
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self.client.close()

    def start(self, name: str, *arguments: str) -> None:
        """Without arguments, as it was started before."""
        self._arguments[name] = arguments or self._arguments[name]
        with (self._folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                [*HEXRIG, *self._arguments[name]], env=self._environment, stdout=log, stderr=log
            )

    def kill(self, name: str) -> None:
        self._processes[name].kill()
        self._processes[name].wait()

    def check_alive(self) -> None:
        for name, process in list(self._processes.items()):
            if process.poll() not in (None, -signal.SIGKILL):
                raise RuntimeError(f"{name} ended by itself:\n{(self._folder / f'{name}.log').read_text()[-3000:]}")

    def start_service(self) -> None:
        self.start("serve", "serve", "--port", str(self._port))
        self.client.devices()
        self.start("scheduler", "scheduler")

    def kill_service(self) -> None:
        self.kill("scheduler")
        self.kill("serve")

    def run(self, *arguments: str | Path) -> None:
        result = subprocess.run(
            [*HEXRIG, *arguments], env=self._environment, capture_output=True, text=True, timeout=4 * PATIENCE_S
        )
        assert result.returncode == 0, result.stdout + result.stderr
