"""The commands that run the service: all of it at once, or its parts one by one."""

import logging
import os
import platform
import signal
import sys
import threading
from typing import TYPE_CHECKING, Annotated

import typer

from hexrig.errors import InputError, LabError

if TYPE_CHECKING:
    from hexrig.runtime.settings import Settings
    from hexrig.runtime.work_client import WorkClient

DEFAULT_PORT = 8650
# Long enough to ride out a restart of the service.
WORK_PATIENCE_S = 120
# An agent does its own waiting, in which it can be stopped.
AGENT_PATIENCE_S = 1
MAX_NAME_CHARS = 200

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
AdbHost = Annotated[str, typer.Option(help="The adb server's host.")]
AdbPort = Annotated[int, typer.Option(min=1, max=65535, help="The adb server's port.")]


def up(port: Port = DEFAULT_PORT, transient: Annotated[bool, typer.Option(hidden=True)] = False) -> None:
    """Run the whole service in this terminal, on loopback."""
    from hexrig_cli.embedded.service import run_embedded

    run_embedded(_settings(), port, transient)


def serve(host: str = "127.0.0.1", port: Port = DEFAULT_PORT) -> None:
    """Run the API and the dashboard alone. HEXRIG_TOKEN is its admin token."""
    from hexrig_cli.embedded.serving import listen, serving, stop_on_signals
    from hexrig_service.service import Service

    settings, stop = _settings(), stop_on_signals()
    if not settings.token:
        raise InputError("must be set: it becomes the service's admin token", "HEXRIG_TOKEN")
    with listen(host, port) as listener, serving(Service.open(settings), listener, stop):
        where = f"hexrig serves on {host}:{listener.getsockname()[1]}"
        if settings.log_format == "json":
            logging.getLogger(__name__).info(where)
        else:
            print(where, flush=True)
        stop.wait()


def scheduler() -> None:
    """Run the periodic jobs, with the same settings as `serve`."""
    from hexrig_cli.embedded.serving import stop_on_signals
    from hexrig_service.ops.periodic import run_scheduler
    from hexrig_service.service import Service

    run_scheduler(Service.open(_settings()), stop_on_signals())


def worker(
    slots: Annotated[int | None, typer.Option(min=1, help="Batches at once; by default, one a core.")] = None,
    until_stdin_closes: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Compile and emulate for the service at HEXRIG_URL."""
    if until_stdin_closes:
        threading.Thread(target=_terminate_when_stdin_closes, daemon=True).start()
    from hexrig_workers.worker import run_worker

    settings = _settings(**({"slots": slots} if slots else {}))
    run_worker(_work_client(settings), settings)


def agent(
    adb_host: AdbHost = "127.0.0.1",
    adb_port: AdbPort = 5037,
    name: Annotated[str | None, typer.Option(help="By default, this host's name.")] = None,
    connect: Annotated[list[str] | None, typer.Option(help="A phone's HOST:PORT, to keep connected.")] = None,
) -> None:
    """Run programs on an adb server's phones, for the service at HEXRIG_URL or this home's `hexrig up`."""
    from hexrig_agent.adb import AdbServer
    from hexrig_agent.agent import run_agent
    from hexrig_cli.embedded.serving import stop_on_signals

    settings, name = _settings(), name or platform.node()
    if not name.isprintable() or len(name) > MAX_NAME_CHARS:
        raise InputError(f"must be printable, and have at most {MAX_NAME_CHARS} characters", "--name")
    logging.getLogger("hexrig_agent").setLevel(logging.INFO)
    server = AdbServer(adb_host, adb_port, settings.adb_patience_s)
    run_agent(_work_client(settings, AGENT_PATIENCE_S), name, settings, server, connect or (), stop_on_signals())


def doctor(adb_host: AdbHost = "127.0.0.1", adb_port: AdbPort = 5037) -> None:
    """Check this lab host and each of its phones, and say what to fix. The exit status is 3 if there is anything."""
    from hexrig.client import Client
    from hexrig_agent.adb import AdbServer
    from hexrig_agent.doctor import Outcome, examine
    from hexrig_cli.output.terminal import say

    settings, to_fix = _settings(), 0
    address = _service_address(settings)
    client = Client(*address, patience_s=0) if address and address[1] else None
    styles = {Outcome.OK: "", Outcome.NOTE: "yellow", Outcome.FIX: "red"}
    for found in examine(settings, client, AdbServer(adb_host, adb_port, settings.adb_patience_s)):
        say(f"{found.outcome:<4}  {found.subject}: {found.step}: {found.text}", styles[found.outcome])
        to_fix += found.outcome is Outcome.FIX
    if to_fix:
        raise LabError(f"{to_fix} to fix")


def _settings(**overrides: object) -> "Settings":
    from hexrig.runtime.logs import log_to_stderr
    from hexrig.runtime.settings import load_settings

    settings = load_settings(**overrides)
    log_to_stderr(settings.log_format, settings.log_level)
    return settings


def _service_address(settings: "Settings") -> tuple[str, str] | None:
    """Gives the service's URL and a token: the settings', or those of this home's `hexrig up`."""
    from hexrig_cli.embedded.home import Home

    if settings.url:
        return settings.url, settings.token or ""
    address = Home(settings.home).address()
    return None if address is None or address.transient else (address.url, address.token)


def _work_client(settings: "Settings", patience_s: float = WORK_PATIENCE_S) -> "WorkClient":
    from hexrig.runtime.work_client import WorkClient

    if (address := _service_address(settings)) is None:
        raise InputError("set it to the service's address, or start `hexrig up` on this host first", "HEXRIG_URL")
    return WorkClient(*address, patience_s)


def _terminate_when_stdin_closes() -> None:
    """The embedded service holds the other end, so its worker ends with it, even after a SIGKILL."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
