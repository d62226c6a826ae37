"""Runs docker-compose.yml without Docker: each service's own command, settings and health check, as processes.

A service's name becomes a loopback address of its own, and a volume a folder. PostgreSQL is set up as its image would
do it. The images, the networks' walls and the containers' restrictions are not exercised.
"""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from hexrig.access import Scope, TokenRequest
from hexrig.client import Client
from tests.servers.postgresql import PostgreSQL
from tests.servers.programs import CACHE, from_conda_forge, program
from tests.servers.redis import loopback_address
from tests.waiting import wait_for

ROOT = Path(__file__).parents[2]
SECRETS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "HEXRIG_TOKEN", "HEXRIG_WORKER_TOKEN")
HOST_OPTIONS = ("-h", "--host", "--adb-host")
PATIENCE_S = 300


def compose_config(variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
    """Debian's docker-compose is the old one in Python, so it is always conda-forge's."""
    (compose, *_) = from_conda_forge("docker-compose").parent.glob("**/docker-compose")
    command = [str(compose), "--env-file=/dev/null", "--profile=agent", "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, check=False)


class Deployment:
    """A container's name is its service's, with `-N` after it for a further one."""

    def __init__(self, folder: Path, **settings: str) -> None:
        """`settings` go to each of hexrig's parts, beside the file's."""
        self.folder = folder
        self.variables = {name: secrets.token_hex() for name in SECRETS}
        self._settings = settings
        self._hosts: dict[str, str] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._arguments: dict[str, tuple[str, ...]] = {}
        self._stack = ExitStack()
        self._read_file()
        self.client = self.client_of("api")

    def _read_file(self) -> None:
        done = compose_config(self.variables)
        assert done.returncode == 0, done.stderr
        self.services: dict[str, Any] = json.loads(done.stdout)["services"]

    def __enter__(self) -> Self:
        with self._stack as stack:
            given = self.services["postgres"]["environment"]
            server = PostgreSQL(self.host("postgres"), given["POSTGRES_USER"], given["POSTGRES_PASSWORD"], fsync=True)
            self.postgres = stack.enter_context(server)
            self.postgres.new_database(given["POSTGRES_DB"])
            stack.callback(self._stop_all)
            self.start("redis", "--bind", self.host("redis"))
            self.wait_until_healthy("postgres", "redis")
            self.run("migrate")
            self.start("scheduler")
            self.start("api")
            self.client.devices()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def _stop_all(self) -> None:
        for process in reversed(self._processes.values()):
            process.send_signal(signal.SIGCONT)
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self.client.close()

    def host(self, name: str) -> str:
        # The adb lab stands in for the service `adb`, behind a port of its own choosing.
        return self._hosts.setdefault(name, "127.0.0.1" if name == "adb" else loopback_address())

    def client_of(self, name: str) -> Client:
        return Client(f"http://{self.host(name)}:8650", self.variables["HEXRIG_TOKEN"], PATIENCE_S)

    def admit_agents(self) -> None:
        token = self.client.create_token(TokenRequest(name="agents", scopes=[Scope.AGENT]))
        self.variables["HEXRIG_AGENT_TOKEN"] = token.secret or ""
        self._read_file()

    def start(self, name: str, *more_arguments: str) -> None:
        """Without arguments, as it was started before."""
        more = self._arguments[name] = more_arguments or self._arguments.get(name, ())
        with self.log(name).open("ab") as log:
            self._processes[name] = subprocess.Popen(
                self._command(name, more=more), env=self.environment(name), cwd=self.folder, stdout=log, stderr=log
            )

    def run(self, name: str, *command: str | Path) -> str:
        """As `docker compose run` does."""
        line = self._command(name, [*map(str, command)])
        done = subprocess.run(line, env=self.environment(name), cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def kill(self, name: str) -> None:
        self._processes[name].kill()
        self._processes[name].wait()

    def send_signal(self, name: str, number: int) -> None:
        self._processes[name].send_signal(number)

    def pid(self, name: str) -> int:
        return self._processes[name].pid

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def is_healthy(self, name: str) -> bool:
        kind, *words = (word.replace("$$", "$") for word in self._service(name)["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else self._with_hosts(name, words)
        return subprocess.run(command, env=self.environment(name), capture_output=True, check=False).returncode == 0

    def wait_until_healthy(self, *names: str) -> None:
        for name in names:
            wait_for(lambda each=name: self.check_alive() and self.is_healthy(each), name, PATIENCE_S)  # type: ignore[misc]

    def check_alive(self) -> bool:
        for name, process in list(self._processes.items()):
            if process.poll() not in (None, -signal.SIGKILL):
                raise RuntimeError(f"{name} ended by itself:\n{self.log(name).read_text()[-3000:]}")
        return True

    def environment(self, name: str) -> dict[str, str]:
        folders = [Path(sys.executable).parent, program("redis-server").parent, self.postgres.programs, os.defpath]
        own = {key: self._placed(name, value) for key, value in self._service(name)["environment"].items()}
        image = {"PATH": os.pathsep.join(map(str, folders)), "HOME": str(self.folder / "containers" / name)}
        # In the place of a cache that has been filled already.
        return image | {"HEXRIG_CACHE": str(CACHE)} | own | self._settings

    def _service(self, name: str) -> Any:
        return self.services[name.partition("-")[0]]

    def _command(self, name: str, instead: list[str] | None = None, more: tuple[str, ...] = ()) -> list[str]:
        service = self._service(name)
        words = instead or self._with_hosts(name, service["command"])
        return [*(["hexrig"] if "build" in service else []), *words, *more]

    def _with_hosts(self, name: str, words: list[str]) -> list[str]:
        return [
            self.host(name if word == "0.0.0.0" else word) if before in HOST_OPTIONS else word
            for before, word in pairwise(["", *words])
        ]

    def _placed(self, name: str, text: str) -> str:
        """A container's setting, as it is on this host."""
        service = self._service(name)
        mounts = {each["target"]: each.get("source") for each in service.get("volumes", ())} | {"/tmp": None}
        for target, volume in mounts.items():
            if Path(text).is_relative_to(target):
                folder = self.folder / (f"volumes/{volume}" if volume else f"containers/{name}{target}")
                folder.mkdir(parents=True, exist_ok=True)
                return str(folder / Path(text).relative_to(target))
        return re.sub(rf"(?<=[@/])({'|'.join(self.services)})(?=:\d)", lambda found: self.host(found[0]), text)
