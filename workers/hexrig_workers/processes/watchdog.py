"""Holds batches to their limits from outside, where their code cannot reach.

A warm process leads a session, and each of its batches a process group; confined code can leave neither. Before the
watchdog kills, it leaves a note, from which the batch's surviving process makes the cells' result.
"""

import errno
import json
import math
import mmap
import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hexrig.observation import Cause
from hexrig_workers.processes.scratch import Scratch

BUSY_INTERVAL_S = 0.1
SLOW_INTERVAL_S = 1.0
# A language model leaves thousands of files. Measuring them pauses so many times as long as it took.
PAUSE_FOR_MEASURING, LONGEST_INTERVAL_S = 50, 5.0
# Time for a batch's first process to report a breach, after all its others were killed.
LAST_WORDS_S = 10.0
# A cell's ancestors wait with their own memory.
BATCH_MEMORY_FACTOR = 2
MB = 2**20
BLOCK_BYTES = 512
MIN_FILE_BYTES = 4096


class Allowance(NamedTuple):
    """The limits of one batch, or of a warm process itself."""

    memory_mb: int
    """Resident, for one process."""
    processes: int
    """With their threads."""
    output_mb: int
    time_s: float = math.inf
    """For the whole batch. Each stage's own limit is held inside, and only tampering outlasts this one."""


class Process(NamedTuple):
    """A living process, as /proc describes it."""

    pid: int
    parent: int
    group: int
    threads: int
    resident_mb: int


@dataclass
class _Ward:
    allowance: Allowance
    scratch: Scratch | None
    started_at: float = field(default_factory=time.monotonic)
    measure_at: float = 0.0
    breached_at: float | None = None


class Watchdog:
    """A thread that holds a warm process and each of its batches to their limits."""

    def __init__(self, session: int, allowance: Allowance, scratch: Scratch | None) -> None:
        """Starts to watch a session.

        The allowance and the scratch are for what belongs to no batch: the warm process, and what an uploaded wheel
        starts or writes.
        """
        self._session = session
        self._own = _Ward(allowance, scratch)
        self._wards: dict[int, _Ward] = {}
        self._changed = threading.Event()
        self._is_closed = False
        self.reason: str | None = None
        """Why it ended the whole session."""
        threading.Thread(target=self._run, name=f"watchdog-{session}", daemon=True).start()

    @contextmanager
    def watching(self, group: int, allowance: Allowance, scratch: Scratch) -> Iterator[None]:
        """Holds a batch's process group to its allowance for the block, and then kills what is left of it."""
        self._wards[group] = _Ward(allowance, scratch)
        self._changed.set()
        try:
            yield
        finally:
            _signal_group(group, signal.SIGKILL)
            del self._wards[group]

    def end_session(self) -> None:
        """Kills every process of the session, waits until they are gone, and stops watching."""
        self._is_closed = True
        self._changed.set()
        while processes := processes_of(self._session):
            for group in {process.group for process in processes}:
                _signal_group(group, signal.SIGKILL)
            time.sleep(BUSY_INTERVAL_S / 10)

    def _run(self) -> None:
        while not self._is_closed:
            self._changed.clear()
            wards = dict(self._wards)
            # The worker may be out of open files for a moment.
            with suppress(OSError):
                self._look(wards)
            self._changed.wait(BUSY_INTERVAL_S if wards else SLOW_INTERVAL_S)

    def _look(self, wards: dict[int, _Ward]) -> None:
        by_ward = defaultdict(list)
        for process in processes_of(self._session):
            by_ward[process.group if process.group in wards else None].append(process)
        for group, ward in wards.items():
            _hold(group, ward, by_ward[group])
        # While batches run, their files are in its folders too.
        if breach := _breach(self._own, by_ward[None], counts_files=not wards):
            self.reason = breach[1]
            self.end_session()


def processes_of(session: int) -> list[Process]:
    """Lists a session's living processes, from /proc. psutil would take a hundred times as long on a busy host."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            if os.getsid(int(name)) == session:
                state, *numbers = Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()
                parent, group, threads, pages = (int(numbers[at]) for at in (0, 1, 16, 20))
                if state != b"Z" or threads > 1:
                    found.append(Process(int(name), parent, group, threads, pages * mmap.PAGESIZE // MB))
    return found


def _hold(group: int, ward: _Ward, processes: list[Process]) -> None:
    if ward.breached_at is not None and time.monotonic() - ward.breached_at > LAST_WORDS_S:
        _signal_group(group, signal.SIGKILL)
        return
    limit_mb = ward.allowance.memory_mb
    if hogs := [each for each in processes if each.resident_mb > limit_mb and each.pid != group]:
        for each in hogs:
            message = f"out of memory: {each.resident_mb} MB resident, over the limit of {limit_mb} MB"
            _leave_note(ward.scratch, each.pid, Cause.MEMORY, message)
            _kill(each.pid)
    elif processes and (breach := _breach(ward, processes)):
        ward.breached_at = ward.breached_at or time.monotonic()
        # Stopped, they start no more, and the note is read by none but the first.
        _signal_group(group, signal.SIGSTOP)
        with suppress(OSError):
            for each in processes_of(os.getsid(group)):
                if each.group == group != each.pid:
                    if each.parent == group:
                        _leave_note(ward.scratch, each.pid, *breach)
                    _kill(each.pid)
        _signal_group(group, signal.SIGCONT)


def _breach(ward: _Ward, processes: list[Process], counts_files: bool = True) -> tuple[Cause, str] | None:
    allowance, now = ward.allowance, time.monotonic()
    if sum(each.threads for each in processes) > allowance.processes:
        return Cause.LIMIT, f"it started more than the limit of {allowance.processes} processes and threads"
    if now - ward.started_at > allowance.time_s:
        return Cause.TIMEOUT, f"the batch was still running after {allowance.time_s:g} s"
    if now < ward.measure_at:
        return None
    began_s = time.thread_time()
    breach = _measured_breach(ward, processes, counts_files)
    pause_s = PAUSE_FOR_MEASURING * (time.thread_time() - began_s)
    ward.measure_at = now + min(max(SLOW_INTERVAL_S, pause_s), LONGEST_INTERVAL_S)
    return breach


def _measured_breach(ward: _Ward, processes: list[Process], counts_files: bool) -> tuple[Cause, str] | None:
    allowance = ward.allowance
    together_mb = BATCH_MEMORY_FACTOR * allowance.memory_mb
    # Reading a process's share takes milliseconds, and the resident sizes count shared pages many times.
    if sum(each.resident_mb for each in processes) > together_mb and sum(map(_share_mb, processes)) > together_mb:
        return Cause.MEMORY, f"out of memory: its processes together are over the limit of {together_mb} MB"
    if counts_files and ward.scratch and _output_mb(ward.scratch, processes) > allowance.output_mb:
        return Cause.LIMIT, f"it wrote more than the limit of {allowance.output_mb} MB of files and logs"
    return None


def _share_mb(process: Process) -> int:
    try:
        lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon:", "Pss_Shmem:"))) // 1024


def _output_mb(scratch: Scratch, processes: list[Process]) -> float:
    try:
        files = list(scratch.files())
    except OSError as error:
        # A case can make its folders unreadable, but it can't cause these in the worker.
        return 0 if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO) else math.inf
    # Logs have no name.
    for process in processes:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                with suppress(OSError):
                    files += [status] if (status := descriptor.stat()).st_nlink == 0 else []
    sizes = {(each.st_dev, each.st_ino): max(each.st_blocks * BLOCK_BYTES, MIN_FILE_BYTES) for each in files}
    return sum(sizes.values()) / MB


def _leave_note(scratch: Scratch | None, pid: int, cause: Cause, message: str) -> None:
    assert scratch, "a batch has one"
    with suppress(OSError), (scratch.exchange / f"breach-{pid}.json").open("x") as note:
        json.dump([cause, message], note)


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, number)
