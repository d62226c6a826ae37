"""A real PostgreSQL that lasts for one `with` block. It listens only on a socket in its own folder."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from hexrig.cache import cached
from hexrig.sdks import version_order
from hexrig.settings import load_settings

USER = "hexrig"
# It only names the socket.
PORT = 5432
POLL_INTERVAL_S = 0.05
DEBIAN_FOLDER = Path("/usr/lib/postgresql")
# Nothing in it need outlive a crash. All that bears on reading keeps its default.
SETTINGS = {"listen_addresses": "''", "fsync": "off", "full_page_writes": "off", "max_wal_size": "'1GB'"}


@contextmanager
def postgresql() -> Iterator[str]:
    """Yields the address of an empty database."""
    programs = _programs()
    with tempfile.TemporaryDirectory(prefix="hexrig-pg-") as folder:
        # PostgreSQL refuses to run as root.
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if account:
            os.chown(folder, account.pw_uid, account.pw_gid)
        who: dict[str, Any] = {"account": account, "folder": folder}
        data = Path(folder) / "data"
        options = (f"--username={USER}", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        _run(programs / "initdb", data, *options, **who)
        with (data / "postgresql.conf").open("a") as file:
            settings = SETTINGS | {"unix_socket_directories": f"'{folder}'", "port": str(PORT)}
            file.writelines(f"{name} = {value}\n" for name, value in settings.items())
        # A child in this process group, so that what interrupts this process also stops the server.
        log = Path(folder) / "log"
        with log.open("w") as output, _start(programs / "postgres", "-D", data, output=output, **who) as server:
            try:
                while not _is_ready(programs, folder):
                    if server.poll() is not None:
                        raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")
                    time.sleep(POLL_INTERVAL_S)
                yield f"postgresql+psycopg://{USER}@/postgres?host={folder}&port={PORT}"
            finally:
                server.send_signal(signal.SIGQUIT)


def _is_ready(programs: Path, folder: str) -> bool:
    command = [str(programs / "pg_isready"), "--quiet", f"--host={folder}", f"--port={PORT}", f"--username={USER}"]
    return subprocess.run([*command, "--dbname=postgres"]).returncode == 0


def _programs() -> Path:
    """The folder of the server's programs, which are installed if there are none."""
    if found := _installed():
        return found
    if os.geteuid() == 0 and shutil.which("apt-get"):
        _run("apt-get", "update")
        _run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes", "postgresql")
    elif os.geteuid() != 0 and shutil.which("micromamba"):
        return cached(load_settings().cache / "postgresql", _install_from_conda_forge) / "env/bin"
    if found := _installed():
        return found
    raise RuntimeError("install PostgreSQL's server, or micromamba, and put it on the PATH")


def _installed() -> Path | None:
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    debians = [initdb.parent for initdb in DEBIAN_FOLDER.glob("*/bin/initdb")]
    return max(debians, key=lambda folder: version_order(folder.parent.name), default=None)


def _install_from_conda_forge(folder: Path) -> None:
    _run("micromamba", "create", "--yes", "--prefix", folder / "env", "--channel", "conda-forge", "postgresql")


def _run(*command: str | Path, account: pwd.struct_passwd | None = None, folder: str | None = None) -> None:
    process = _start(*command, output=subprocess.PIPE, account=account, folder=folder)
    output, _ = process.communicate()
    if process.returncode != 0:
        raise RuntimeError(f"{command[0]} exited with {process.returncode}:\n{output}")


def _start(
    *command: str | Path, output: IO[str] | int, account: pwd.struct_passwd | None, folder: str | None
) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command,
        cwd=folder,
        stdout=output,
        stderr=subprocess.STDOUT,
        text=True,
        user=account.pw_uid if account else None,
        group=account.pw_gid if account else None,
        extra_groups=[] if account else None,
        env={name: value for name, value in os.environ.items() if not name.startswith("PG")},
    )
