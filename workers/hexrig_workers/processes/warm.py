"""Starts and keeps the warm processes, one for each build in use, which have ExecuTorch imported and fork batches."""

import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hexrig.errors import LabError
from hexrig.record import digest_of
from hexrig.runtime.settings import Settings
from hexrig_workers.processes.case_file_cache import CaseFileCache
from hexrig_workers.processes.confinement import Confinement
from hexrig_workers.processes.scratch import Scratch
from hexrig_workers.processes.warm_environment import build_environment
from hexrig_workers.processes.watchdog import Allowance, Watchdog
from hexrig_workers.toolchains.fingerprints import pipeline_folder

START_TIMEOUT_S = 600
MAX_IDLE_PROCESSES = 2
SHOWN_LOG_CHARS = 800
# It holds torch and ExecuTorch, and no case.
OWN_MEMORY_MB = 4096


class Interpreter(NamedTuple):
    """Identifies a warm process by its Python, its build's digest and what it is confined to."""

    python: Path
    build_digest: str
    confined_to: tuple[Path, ...] | None = None
    """For an uploaded wheel, which is a user's code from the start: its environment and its SDKs."""


class WarmProcess:
    """Starts one warm process under a watchdog, and asks it for batches."""

    def __init__(self, interpreter: Interpreter, confinement: Confinement, scratch: Scratch, own: Allowance) -> None:
        self.users = 0
        self._python = interpreter.python
        self._is_ready = False
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self._control, theirs = socket.socketpair()
        # Unbuffered, so that lines from Python and C++ keep their order.
        command = [str(self._python), "-u", "-s", "-P", str(pipeline_folder() / "__main__.py")]
        command += ["warm", str(theirs.fileno())]
        if confinement.is_on and interpreter.confined_to:
            command = confinement.launcher(interpreter.confined_to, scratch, command)
        with theirs:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=build_environment(os.environ, scratch.work if confinement.is_on else None),
                cwd="/",
                # A Ctrl-C in the worker's terminal must not reach a cell and become its result.
                start_new_session=True,
            )
        self.pid = self._process.pid
        self.watchdog = Watchdog(self.pid, own, scratch if interpreter.confined_to else None)

    @property
    def is_alive(self) -> bool:
        """Whether the process is still running."""
        return self._process.poll() is None

    def fork_batch(self) -> socket.socket:
        """Has the process fork a batch's process, once it is warm, and gives a socket to that."""
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            try:
                if not self._is_ready:
                    self._control.settimeout(START_TIMEOUT_S)
                    self._is_ready = bool(self._control.recv(1))
                socket.send_fds(self._control, [b"b"], [theirs.fileno()])
            except OSError as error:
                ours.close()
                raise LabError(f"ExecuTorch does not start in {self._python}: {self.last_words() or error}") from error
        return ours

    def last_words(self) -> str:
        """Says why the process ended: the watchdog's reason, or else the last line that it printed."""
        if self.watchdog.reason:
            return self.watchdog.reason
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), SHOWN_LOG_CHARS, max(0, size - SHOWN_LOG_CHARS))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]

    def kill(self) -> None:
        """Kills the process with all its batches, and waits for it."""
        self.watchdog.end_session()
        self._process.wait()


class WarmPool:
    """A worker's warm processes. It starts each on first use, and keeps only a few idle ones."""

    def __init__(self, settings: Settings) -> None:
        self._processes: dict[Interpreter, WarmProcess] = {}
        self._lock = threading.Lock()
        self._is_closed = False
        self._folder = tempfile.TemporaryDirectory(prefix="hexrig-worker-", ignore_cleanup_errors=True)
        self.allowance = Allowance(OWN_MEMORY_MB, settings.batch_processes, settings.batch_output_mb)
        self.confinement = Confinement.of(settings, self.scratch_of(Path()))
        self.case_files = CaseFileCache(Path(self._folder.name, "case-files"))

    def scratch_of(self, python: Path) -> Scratch:
        """Gives a build's scratch. Each has its own, since an uploaded wheel's code reaches all of it."""
        return Scratch.under(Path(self._folder.name, digest_of(str(python))[:12]))

    @contextmanager
    def process(self, interpreter: Interpreter) -> Iterator[WarmProcess]:
        """Lends the interpreter's warm process for the block, and starts one if none is alive."""
        with self._lock:
            if self._is_closed:
                raise LabError("the worker is stopping")
            process = self._processes.pop(interpreter, None)
            if process and not process.is_alive:
                process.kill()
            if process is None or not process.is_alive:
                scratch = self.scratch_of(interpreter.python)
                process = WarmProcess(interpreter, self.confinement, scratch, self.allowance)
            # The dict's order is that of last use.
            self._processes[interpreter] = process
            process.users += 1
        try:
            yield process
        finally:
            with self._lock:
                process.users -= 1
                idle = [key for key, each in self._processes.items() if not each.users]
                for key in idle[:-MAX_IDLE_PROCESSES]:
                    self._processes.pop(key).kill()

    def close(self) -> None:
        """Kills all warm processes, removes their folders, and refuses to start more."""
        with self._lock:
            self._is_closed = True
            while self._processes:
                self._processes.popitem()[1].kill()
        self._folder.cleanup()
