"""The commands that run the service: all of it at once, or its parts one by one."""

import os
import platform
import signal
import sys
import threading
from typing import TYPE_CHECKING, Annotated

import typer

from hexrig.errors import InputError

if TYPE_CHECKING:
    from hexrig.settings import Settings
    from hexrig.work_client import WorkClient

DEFAULT_PORT = 8650
# Long enough to ride out a restart of the service.
WORK_PATIENCE_S = 120

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]


def up(port: Port = DEFAULT_PORT, transient: Annotated[bool, typer.Option(hidden=True)] = False) -> None:
    """Run the whole service in this terminal, on loopback."""
    from hexrig_cli.embedded import run_embedded

    run_embedded(_settings(), port, transient)


def serve(host: str = "127.0.0.1", port: Port = DEFAULT_PORT) -> None:
    """Run the API and the dashboard alone. HEXRIG_TOKEN is its admin token."""
    from hexrig_cli.serving import listen, serving, stop_on_signals
    from hexrig_service.service import Service

    settings, stop = _settings(), stop_on_signals()
    if not settings.token:
        raise InputError("must be set: it becomes the service's admin token", "HEXRIG_TOKEN")
    with listen(host, port) as listener, serving(Service.open(settings), listener, stop):
        print(f"hexrig serves on {host}:{listener.getsockname()[1]}", flush=True)
        stop.wait()


def scheduler() -> None:
    """Run the periodic jobs, with the same settings as `serve`."""
    from hexrig_cli.serving import stop_on_signals
    from hexrig_service.scheduler import run_scheduler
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
    adb_host: Annotated[str, typer.Option(help="The adb server's host.")] = "127.0.0.1",
    adb_port: Annotated[int, typer.Option(min=1, max=65535, help="The adb server's port.")] = 5037,
    name: Annotated[str | None, typer.Option(help="By default, this host's name.")] = None,
) -> None:
    """Run programs on an adb server's phones, for the service at HEXRIG_URL or this home's `hexrig up`."""
    from hexrig_agent.agent import run_agent
    from hexrig_cli.serving import stop_on_signals

    settings = _settings()
    run_agent(_work_client(settings), name or platform.node(), settings.cache, adb_host, adb_port, stop_on_signals())


def _settings(**overrides: object) -> "Settings":
    from hexrig.settings import load_settings
    from hexrig_cli.serving import log_to_stderr

    log_to_stderr()
    return load_settings(**overrides)


def _work_client(settings: "Settings") -> "WorkClient":
    from hexrig.work_client import WorkClient
    from hexrig_cli.home import Home

    if settings.url:
        return WorkClient(settings.url, settings.token or "", WORK_PATIENCE_S)
    address = Home(settings.home).address()
    if address is None or address.transient:
        raise InputError("set it to the service's address, or start `hexrig up` on this host first", "HEXRIG_URL")
    return WorkClient(address.url, address.token, WORK_PATIENCE_S)


def _terminate_when_stdin_closes() -> None:
    """The embedded service holds the other end, so its worker ends with it, even after a SIGKILL."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
