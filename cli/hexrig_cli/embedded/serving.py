"""Handles signals and runs the HTTP server, for the commands that keep running."""

import ctypes
import gc
import platform
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hexrig.errors import InputError

if TYPE_CHECKING:
    from hexrig_service.service import Service

SHUTDOWN_GRACE_S = 5
# Longer than a client keeps an idle connection, so that the client is always the one to close it.
KEEP_ALIVE_S = 30
_M_ARENA_MAX = -8


def stop_on_signals() -> threading.Event:
    """Gives an event that SIGINT, SIGTERM or SIGHUP sets. A SIGHUP that is ignored, as under nohup, stays ignored."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            # From a thread: the handler may interrupt code that holds the event's own lock.
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def listen(host: str, port: int) -> socket.socket:
    """Opens the server's listening socket, or says why the port cannot be used."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"can't listen on {host}:{port} ({error.strerror}); choose another with --port") from error
    # Connections inherit it. Without it, each response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _share_one_heap() -> None:
    """Makes the threads that start from now on reuse each other's freed memory.

    glibc gives each its own heap, and each of those grows to the largest request that its thread has served.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def serving(service: "Service", listener: socket.socket, stop: threading.Event) -> Iterator[None]:
    """Serves the API and the dashboard from a thread. `stop` is set if that thread ends by itself."""
    import uvicorn

    from hexrig_web.app import create_app

    _share_one_heap()
    config = uvicorn.Config(
        create_app(service),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=SHUTDOWN_GRACE_S,
    )
    server = uvicorn.Server(config)
    # What the imports made lives for ever, so no collection need look through it.
    gc.freeze()

    def serve() -> None:
        try:
            server.run([listener])
        finally:
            stop.set()

    thread = threading.Thread(target=serve, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
