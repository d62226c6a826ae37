"""The embedded service: the API, the scheduler and a worker, for one home, on loopback."""

import fcntl
import logging
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from hexrig.errors import InputError, LabError
from hexrig.runtime.settings import Settings
from hexrig_cli.embedded.home import BUSY_STATUS, Address, Home, try_lock
from hexrig_cli.embedded.serving import listen, serving, stop_on_signals

LOOPBACK = "127.0.0.1"
WATCH_INTERVAL_S = 0.5
WORKER_STOP_TIMEOUT_S = 15
EARLY_END_S = 10
MAX_EARLY_ENDS = 3

log = logging.getLogger(__name__)


def run_embedded(settings: Settings, port: int, transient: bool) -> None:
    """Runs the API, the scheduler and a worker until a signal comes.

    A transient one also ends with its last command.
    """
    home, stop = Home(settings.home), stop_on_signals()
    with ExitStack() as stack:
        clients = stack.enter_context(home.open("clients.lock"))
        if not _take_home(home, stack.enter_context(home.open("service.lock")), transient, stop):
            return
        listener = stack.enter_context(listen(LOOPBACK, port))
        url, token = f"http://{LOOPBACK}:{listener.getsockname()[1]}", settings.token or home.admin_token()
        # Requests wait in the listener's backlog until the API is up.
        stack.enter_context(home.published(Address(url, token, os.getpid(), transient)))
        worker = _Worker(url)
        stack.callback(worker.stop)

        # These imports take a second, which the worker spends on its own.
        from hexrig_service.ops.periodic import run_scheduler
        from hexrig_service.service import Service

        service = Service.open(settings.model_copy(update={"token": token, "worker_token": worker.token}))
        stack.callback(service.close)
        stack.enter_context(serving(service, listener, stop))
        stack.enter_context(_in_thread(lambda: run_scheduler(service, stop, fires_schedules=not transient), stop))
        # Again, so that it stops before the API does, and can give its leases back.
        stack.callback(worker.stop)
        if not transient:
            from hexrig_web.pages.sign_in import sign_in_link

            shown_token = "from HEXRIG_TOKEN" if settings.token else token
            print(f"hexrig is up, with its data in {home.folder}\n\n  Dashboard  {sign_in_link(service, url)}")
            print(
                f"  API        {url} (described at /docs)\n  Token      {shown_token}\n\nCtrl-C stops it.",
                flush=True,
            )
        while not stop.wait(WATCH_INTERVAL_S) and not (transient and try_lock(clients)):
            worker.keep_running()


def _take_home(home: Home, lock: IO[str], transient: bool, stop: threading.Event) -> bool:
    has_said_so = False
    while not try_lock(lock, fcntl.LOCK_EX):
        if transient:
            sys.exit(BUSY_STATUS)
        if (other := home.address()) and not other.transient:
            raise InputError(f"a service for {home.folder} is already up, at {other.url} (process {other.pid})")
        if other and not has_said_so:
            print("Waiting for a running hexrig command to finish with this home…", file=sys.stderr, flush=True)
            has_said_so = True
        if stop.wait(WATCH_INTERVAL_S):
            return False
    return True


@contextmanager
def _in_thread(work: Callable[[], None], stop: threading.Event) -> Iterator[None]:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class _Worker:
    def __init__(self, url: str) -> None:
        self.token = secrets.token_urlsafe(32)
        self._environment = {name: value for name, value in os.environ.items() if name != "HEXRIG_DATABASE_URL"}
        self._environment |= {"HEXRIG_URL": url, "HEXRIG_TOKEN": self.token}
        # It serves its own user, who could run the same code without it.
        self._environment["HEXRIG_SANDBOX"] = os.environ.get("HEXRIG_SANDBOX") or "preferred"
        self._early_ends = 0
        self._process = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        self._started = time.monotonic()
        command = [sys.executable, "-P", "-m", "hexrig_cli", "worker", "--until-stdin-closes"]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=self._environment, start_new_session=True
        )

    def keep_running(self) -> None:
        if (status := self._process.poll()) is not None:
            self._early_ends = self._early_ends + 1 if time.monotonic() - self._started < EARLY_END_S else 0
            if self._early_ends >= MAX_EARLY_ENDS:
                raise LabError(f"the worker keeps ending as it starts, with status {status}")
            log.warning("the worker ended with status %s, and is started again", status)
            self._process.communicate()
            self._process = self._start()

    def stop(self) -> None:
        if self._process.poll() is None:
            try:
                self._process.communicate(timeout=WORKER_STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
