"""A real PostgreSQL that lasts for one `with` block."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg

from hexrig.values.sdks import version_order
from tests.servers.programs import from_apt, from_conda_forge
from tests.waiting import wait_for

DEBIAN_FOLDER = Path("/usr/lib/postgresql")


class PostgreSQL:
    def __init__(self, host: str = "", user: str = "hexrig", password: str | None = None, fsync: bool = False) -> None:
        """Without a host, it listens only on a socket in its folder. All that bears on reading keeps its default."""
        self.programs = _programs()
        self._user = user
        self._folder = tempfile.TemporaryDirectory(prefix="hexrig-pg-")
        self._home = Path(self._folder.name)
        self._as_its_user: dict[str, Any] = {"cwd": self._home, "env": {}}
        if os.geteuid() == 0:
            # It refuses to run as root.
            account = pwd.getpwnam("nobody")
            os.chown(self._home, account.pw_uid, account.pw_gid)
            self._as_its_user |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        (self._home / "password").write_text(password or secrets.token_hex())
        options = [f"--username={user}", "--pwfile=password", "--auth-local=trust", "--auth-host=scram-sha-256"]
        options += ["--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run(
            [self.programs / "initdb", "data", *options], check=True, stdout=subprocess.DEVNULL, **self._as_its_user
        )
        settings = {"listen_addresses": f"'{host}'", "unix_socket_directories": f"'{self._home}'", "port": "5432"}
        settings |= {} if fsync else {"fsync": "off", "full_page_writes": "off"}
        with (self._home / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = {value}\n" for name, value in settings.items())
        with (self._home / "data/pg_hba.conf").open("a") as file:
            file.write("host all all 127.0.0.0/8 scram-sha-256\n")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()
        self._folder.cleanup()

    def start(self) -> None:
        # A child in this process group, so that what interrupts this process also stops the server.
        with (self._home / "log").open("a") as log:
            command = [self.programs / "postgres", "-D", "data"]
            self._server = subprocess.Popen(command, stdout=log, stderr=log, **self._as_its_user)
        wait_for(self._answers, "PostgreSQL")

    def kill(self) -> None:
        """As a power cut would, but for what the kernel has yet to write."""
        self._server.send_signal(signal.SIGSTOP)
        children = psutil.Process(self._server.pid).children()
        for process in children:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._server.kill()
        self._server.wait()

    def url(self, database: str) -> str:
        return f"postgresql://{self._user}@/{database}?host={self._home}&port=5432"

    def new_database(self, name: str | None = None, like: str = "template1") -> str:
        """Its name."""
        name = name or f"test_{secrets.token_hex(6)}"
        self.run(f"CREATE DATABASE {name} TEMPLATE {like}")
        return name

    def run(self, statement: str) -> None:
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement.encode())

    def _answers(self) -> bool:
        if self._server.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{(self._home / 'log').read_text()}")
        try:
            self.run("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


def _programs() -> Path:
    """Root takes the distribution's, since the account that it is run as may not read root's cache."""
    if not _installed() and os.geteuid() != 0:
        return from_conda_forge("postgresql")
    if not _installed():
        from_apt("postgresql")
    found = _installed()
    assert found
    return found


def _installed() -> Path | None:
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    debians = [initdb.parent for initdb in DEBIAN_FOLDER.glob("*/bin/initdb")]
    return max(debians, key=lambda folder: version_order(folder.parent.name), default=None)
