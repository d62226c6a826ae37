"""A real PostgreSQL that lasts for one `with` block. It listens only on a socket in its own folder."""

import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hexrig.cache import cached
from hexrig.sdks import version_order
from hexrig.settings import load_settings

USER = "hexrig"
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
        run = partial(_run, account=account, folder=folder)
        data = Path(folder) / "data"
        run(programs / "initdb", data, f"--username={USER}", "--auth=trust", "--encoding=UTF8", "--locale=C", "-N")
        with (data / "postgresql.conf").open("a") as file:
            settings = SETTINGS | {"unix_socket_directories": f"'{folder}'"}
            file.writelines(f"{name} = {value}\n" for name, value in settings.items())
        run(programs / "pg_ctl", "start", "--wait", "--pgdata", data, "--log", Path(folder) / "log")
        try:
            yield f"postgresql+psycopg://{USER}@/postgres?host={folder}"
        finally:
            run(programs / "pg_ctl", "stop", "--wait", "--pgdata", data, "--mode", "immediate")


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
    done = subprocess.run(
        command,
        cwd=folder,
        capture_output=True,
        text=True,
        user=account.pw_uid if account else None,
        group=account.pw_gid if account else None,
        extra_groups=[] if account else None,
        env={name: value for name, value in os.environ.items() if not name.startswith("PG")},
    )
    if done.returncode != 0:
        log = Path(folder, "log").read_text() if folder and Path(folder, "log").exists() else ""
        raise RuntimeError(f"{command[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}{log}")
