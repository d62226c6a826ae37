"""Forks children, captures their output, and limits their time. The worker's watchdog holds the other limits.

A batch is a tree of processes of which only one, the active one, runs at a time; its ancestors wait.
Its parent watches it, so whatever kills it costs only the work that was given to it.
"""

import ctypes
import json
import mmap
import os
import select
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, NoReturn, TypeVar, cast

from hexrig_pipeline.messages.observations import Cause, Stage
from hexrig_pipeline.process.trouble import CRASH_SIGNALS, outside_kill_in, signal_name, trouble
from hexrig_pipeline.sandbox.kernel import open_process

WATCH_INTERVAL_S = 0.05
WATCHES_BETWEEN_DISK_TRIALS = 10
MAX_LOG_BYTES = 4 * 1024 * 1024
PR_SET_PDEATHSIG = 1

T = TypeVar("T")

_libc = ctypes.CDLL(None)


def die_with_parent() -> None:
    """Has the kernel kill this process when its parent ends."""
    _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    _libc.fflush(None)


class Log:
    """Holds all that a process printed, from Python and from C++, after a copy of its ancestors' output."""

    def __init__(self, folder: Path, start: bytes) -> None:
        self.file: IO[bytes] = tempfile.TemporaryFile("a+b", buffering=0, dir=folder)  # noqa: SIM115
        self.file.write(start)

    def capture(self) -> None:
        """Sends this process's standard output and error to the log."""
        for descriptor in (1, 2):
            os.dup2(self.file.fileno(), descriptor)

    def position(self) -> int:
        """Gives the log's length in bytes, after flushing what is buffered."""
        _flush()
        return os.fstat(self.file.fileno()).st_size

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        """Gives the text between two positions, without its middle if it is huge."""
        end = self.position() if end is None else end
        if end - start <= MAX_LOG_BYTES:
            return os.pread(self.file.fileno(), end - start, start)
        half = MAX_LOG_BYTES // 2
        gap = b"\n[hexrig] %d bytes left out\n" % (end - start - MAX_LOG_BYTES)
        return self.read(start, start + half) + gap + self.read(end - half, end)


@dataclass(frozen=True)
class Death:
    """Says how a child ended, if it did so before its work was done."""

    stage: Stage
    cause: Cause
    message: str
    log: bytes

    @property
    def is_breach(self) -> bool:
        """Whether the child was killed for passing a limit, as opposed to crashing."""
        return self.cause in ("timeout", "memory", "limit")


class _Active(ctypes.Structure):
    _fields_ = (
        ("pid", ctypes.c_int),
        ("since", ctypes.c_double),
        ("limit_s", ctypes.c_double),
        ("stage", ctypes.c_char * 16),
    )


class Family:
    """The tree of a batch's processes. It forks them, and tracks the active one's stage, log and time."""

    def __init__(self, scratch: Path, exchange: Path, timeout_s: float, tell_stage: Callable[[Stage], None]) -> None:
        self._tell_stage = tell_stage
        self._scratch = scratch
        self._timeout_s = timeout_s
        self._exchange = exchange
        self._active = _Active.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Active)))
        self._active.limit_s = timeout_s
        self.stage: Stage = "setup"
        self._timings_s: dict[str, float] = {}
        # As a KeyboardInterrupt, it would look like the case's own exception.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.log = Log(scratch, b"")
        self.log.capture()
        self._become_active()

    def enter(self, stage: Stage) -> None:
        """Begins a stage, which gets the whole time limit."""
        self._timings_s = self.timings_s()
        self.stage = stage
        self._become_active()

    def allow(self, multiple: int) -> None:
        """Gives each stage from now on so many times the job's time limit."""
        self._active.limit_s = multiple * self._timeout_s

    @contextmanager
    def in_stage(self, stage: Stage) -> Iterator[None]:
        """Enters a stage for the block, then returns to the outer one.

        After an exception it stays in the inner stage, so that the failure is blamed on that.
        """
        outer = self.stage
        self.enter(stage)
        yield
        self.enter(outer)

    def timings_s(self) -> dict[str, float]:
        """Gives the time that this process and its ancestors have spent in each stage, not counting waits."""
        spent_s = self._timings_s.get(self.stage, 0.0) + time.monotonic() - self._active.since
        return self._timings_s | {self.stage: round(spent_s, 4)}

    def start_new_log(self) -> None:
        """Sends all further output to an empty log."""
        self.log = Log(self._scratch, b"")
        self.log.capture()

    def run(self, work: Callable[[], object]) -> Death | None:
        """Does `work` in a child and waits for it. Gives None if the child finished, and else how it died."""
        is_child, death = self.split()
        if is_child:
            self._do(work)
        return death

    def _do(self, work: Callable[[], object]) -> NoReturn:
        try:
            work()
            self.finish()
        except BaseException as error:  # noqa: BLE001 - the child must never return into its parent's code
            self.look_into(error)
            traceback.print_exc()
        finally:
            os._exit(1)

    def look_into(self, error: BaseException) -> tuple[Cause, str] | None:
        """Notes the host's part in an exception. Gives the limit for which the watchdog killed a program, if it did."""
        trouble.note_error(error)
        if kill := outside_kill_in(error):
            if breach := self._breach_noted("*"):
                return breach
            trouble.note(kill)
        return None

    def ask(self, question: Callable[[], T]) -> T | None:
        """Calls `question` in a child and gives its answer, which must fit JSON; or None if the child dies."""
        with tempfile.TemporaryFile(buffering=0, dir=self._scratch) as answer:
            if death := self.run(lambda: answer.write(json.dumps(question()).encode())):
                # The caller goes on without the answer, and may then miss a fault.
                if death.cause == "lab":
                    trouble.note(death.message)
                return None
            answer.seek(0)
            return cast(T, json.load(answer))

    def split(self) -> tuple[bool, Death | None]:
        """Forks. The child gets (True, None) at once, and the parent (False, its death) once it has ended."""
        self.enter(self.stage)
        log = Log(self._scratch, self.log.read())
        try:
            pid = os.fork()
        except OSError as error:
            trouble.note(f"the worker's host can't start a process: {error.strerror}")
            raise
        if pid == 0:
            die_with_parent()
            self.log = log
            log.capture()
            self._become_active()
            return True, None
        with log.file:
            if ending := self._watch(pid):
                # Closing the log frees its room.
                trouble.try_disk()
            death = Death(self._active.stage.decode(), *ending, log.read()) if ending else None
        self._become_active()
        return False, death

    def finish(self) -> NoReturn:
        """Ends a child and marks its work as done. A plain exit would not do: a case may call `exit(0)` itself."""
        _flush()
        self._active.pid = 0
        os._exit(0)

    def _become_active(self) -> None:
        self._active.since = time.monotonic()
        if self._active.stage != self.stage.encode():
            self._tell_stage(self.stage)
        self._active.stage = self.stage.encode()
        self._active.pid = os.getpid()

    def _watch(self, pid: int) -> tuple[Cause, str] | None:
        breach: tuple[Cause, str] | None = None
        exited = open_process(pid)
        for watches in count(1):
            if select.select([exited], [], [], WATCH_INTERVAL_S)[0]:
                break
            if watches % WATCHES_BETWEEN_DISK_TRIALS == 0 and self._active.pid == pid:
                trouble.try_disk()
            if self._active.pid == pid and time.monotonic() - self._active.since > self._active.limit_s:
                breach = "timeout", f"still running after the limit of {self._active.limit_s:g} s"
                state = os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
                if state and state.si_code == os.CLD_STOPPED:
                    breach = "lab", "the process was stopped from outside, and never continued"
                os.kill(pid, signal.SIGKILL)
                break
        os.close(exited)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if breach:
            return breach
        if status == -signal.SIGKILL and (breach := self._breach_noted(str(pid))):
            return breach
        if -status in CRASH_SIGNALS:
            return "signal", f"killed by {signal_name(-status)}"
        if status < 0:
            return "lab", f"the process was killed by {signal_name(-status)} from outside"
        return ("exit", f"exited with status {status}") if status or self._active.pid else None

    def _breach_noted(self, pid: str) -> tuple[Cause, str] | None:
        """Takes the note that the worker's watchdog leaves before it kills a process. `pid` may be a glob."""
        for note in self._exchange.glob(f"breach-{pid}.json"):
            # On a full disk it is empty.
            with suppress(ValueError):
                cause, message = json.loads(note.read_bytes())
                note.unlink()
                return cause, message
        return None
