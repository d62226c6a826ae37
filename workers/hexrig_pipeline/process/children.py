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
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NoReturn, TypeVar, cast

from hexrig_pipeline.messages.observations import Cause, Stage

WATCH_INTERVAL_S = 0.05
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
    _fields_ = (("pid", ctypes.c_int), ("since", ctypes.c_double), ("stage", ctypes.c_char * 16))


class Family:
    """The tree of a batch's processes. It forks them, and tracks the active one's stage, log and time."""

    def __init__(self, scratch: Path, exchange: Path, timeout_s: float) -> None:
        self._scratch = scratch
        self._timeout_s = timeout_s
        self._exchange = exchange
        self._active = _Active.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Active)))
        self.stage: Stage = "setup"
        self._timings_s: dict[str, float] = {}
        self.log = Log(scratch, b"")
        self.log.capture()
        self._become_active()

    def enter(self, stage: Stage) -> None:
        """Begins a stage, which gets the whole time limit."""
        self._timings_s = self.timings_s()
        self.stage = stage
        self._become_active()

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
        except BaseException:  # noqa: BLE001 - the child must never return into its parent's code
            traceback.print_exc()
            os._exit(1)
        self.finish()

    def ask(self, question: Callable[[], T]) -> T | None:
        """Calls `question` in a child and gives its answer, which must fit JSON; or None if the child dies."""
        with tempfile.TemporaryFile(buffering=0, dir=self._scratch) as answer:
            if self.run(lambda: answer.write(json.dumps(question()).encode())):
                return None
            answer.seek(0)
            return cast(T, json.load(answer))

    def split(self) -> tuple[bool, Death | None]:
        """Forks. The child gets (True, None) at once, and the parent (False, its death) once it has ended."""
        self.enter(self.stage)
        log = Log(self._scratch, self.log.read())
        pid = os.fork()
        if pid == 0:
            die_with_parent()
            self.log = log
            log.capture()
            self._become_active()
            return True, None
        with log.file:
            ending = self._watch(pid)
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
        self._active.stage = self.stage.encode()
        self._active.pid = os.getpid()

    def _watch(self, pid: int) -> tuple[Cause, str] | None:
        breach: tuple[Cause, str] | None = None
        exited = os.pidfd_open(pid)
        while not select.select([exited], [], [], WATCH_INTERVAL_S)[0]:
            if self._active.pid == pid and time.monotonic() - self._active.since > self._timeout_s:
                breach = "timeout", f"still running after the limit of {self._timeout_s:g} s"
                os.kill(pid, signal.SIGKILL)
                break
        os.close(exited)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if breach:
            return breach
        if status == -signal.SIGKILL and (note := self._exchange / f"breach-{pid}.json").exists():
            cause, message = json.loads(note.read_bytes())
            return cause, message
        if status < 0:
            return "signal", f"killed by {_signal_name(-status)}"
        return ("exit", f"exited with status {status}") if status or self._active.pid else None


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
