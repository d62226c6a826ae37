"""Connects a command to the service: the one at HEXRIG_URL, else the home's embedded one, started if need be."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from hexrig.client import Client
from hexrig.errors import LabError
from hexrig.runtime.settings import load_settings
from hexrig_cli.embedded.home import BUSY_STATUS, Address, Home, try_lock

POLL_INTERVAL_S = 0.02
START_TIMEOUT_S = 120
SERVICE_LOG = "service.log"
SHOWN_LOG_CHARS = 600


@dataclass(frozen=True)
class Connection:
    """A client of the service, and whether that service was started just for commands."""

    client: Client
    is_transient: bool = False
    """The service ends with its last command, so no agent will come and no page can be opened."""


@contextmanager
def connect() -> Iterator[Connection]:
    """Opens a connection.

    If it is the last to use a service that a command started, it stops that service on leaving.
    """
    settings = load_settings()
    if settings.url:
        with Client(settings.url, settings.token or "") as client:
            yield Connection(client)
        return

    home = Home(settings.home)
    with home.open("clients.lock") as clients:
        # This waits while a transient service is ending.
        fcntl.flock(clients, fcntl.LOCK_SH)
        address = home.address() or _start_service(home)
        try:
            with Client(address.url, address.token) as client:
                yield Connection(client, address.transient)
        except LabError as error:
            if address.transient and home.address() is None:
                raise _service_failed(home) from error
            raise
        finally:
            if address.transient and try_lock(clients) and home.address() == address:
                _stop_service(home, address)


def _start_service(home: Home) -> Address:
    deadline = time.monotonic() + START_TIMEOUT_S
    process = None
    while (address := home.address()) is None:
        if process is None or process.poll() == BUSY_STATUS:
            with home.open(SERVICE_LOG) as log:
                command = [sys.executable, "-P", "-m", "hexrig_cli", "up", "--port", "0", "--transient"]
                # In a session of its own, since other commands may need it after this one's Ctrl-C.
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )
        elif process.returncode is not None or time.monotonic() > deadline:
            raise _service_failed(home)
        time.sleep(POLL_INTERVAL_S)
    return address


def _service_failed(home: Home) -> LabError:
    path = home.folder / SERVICE_LOG
    last_line = path.read_text(errors="replace")[-SHOWN_LOG_CHARS:].strip().rpartition("\n")[2]
    return LabError(f"the embedded service is not running; {path} ends with: {last_line}")


def _stop_service(home: Home, address: Address) -> None:
    with suppress(ProcessLookupError):
        os.kill(address.pid, signal.SIGTERM)
    while home.address() == address:
        time.sleep(POLL_INTERVAL_S)
