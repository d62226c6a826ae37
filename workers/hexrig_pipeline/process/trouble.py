"""Notices when the host fails a batch: its disk is full, it has no more files to open, or it kills a process.

A full disk does not always raise. flatc and QNN go on with half a file, and ExecuTorch then removes the evidence. So
the disk is tried before each temporary folder is removed, and before each report.
"""

import errno
import mmap
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PROBE_BYTES = 2**20
MAX_NOTE_BYTES = 1024
HOST_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ESTALE}
# A program's own faults raise these. Any other signal was sent to it.
CRASH_SIGNALS = {
    *(signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE),
    *(signal.SIGTRAP, signal.SIGSYS, signal.SIGXFSZ, signal.SIGPIPE, signal.SIGALRM),
}


class Trouble:
    """Holds the first fault of the host that any process of a batch has seen. Nothing after it can be trusted."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._note = mmap.mmap(-1, MAX_NOTE_BYTES)

    def watch(self, folder: Path) -> None:
        """Starts a batch's record, for the disk that holds this folder."""
        self._folder, self._note = folder, mmap.mmap(-1, MAX_NOTE_BYTES)
        remove = tempfile.TemporaryDirectory.cleanup

        def try_disk_and_remove(temporary: Any) -> None:
            self.try_disk()
            remove(temporary)

        tempfile.TemporaryDirectory.cleanup = try_disk_and_remove  # type: ignore[method-assign, assignment]

    @property
    def seen(self) -> str | None:
        """Says what went wrong with the host, if anything has."""
        return self._note[:].rstrip(b"\0").decode(errors="replace") or None

    def note(self, message: str) -> None:
        """Records a fault of the host, unless there is an earlier one."""
        if not self.seen:
            data = message.encode(errors="replace")[:MAX_NOTE_BYTES]
            self._note[: len(data)] = data

    def try_disk(self) -> None:
        """Records a fault if a small file can't be written. Unlike the disk's free bytes, that also shows a quota."""
        if self._folder is None:
            return
        try:
            with tempfile.TemporaryFile(buffering=0, dir=self._folder) as probe:
                os.posix_fallocate(probe.fileno(), 0, PROBE_BYTES)
        except OSError as error:
            # A case may lower its own limit on the size of files.
            if error.errno != errno.EFBIG:
                self.note(f"the worker can't write a file in its temporary folder (TMPDIR): {error.strerror}")

    def note_error(self, error: BaseException) -> None:
        """Records a fault if the host caused this exception, or one that led to it."""
        for each in chain_of(error):
            if isinstance(each, OSError) and each.errno in HOST_ERRORS:
                self.try_disk()
                self.note(f"the worker's host failed: {each.strerror}")


def outside_kill_in(error: BaseException) -> str | None:
    """Says which program, such as flatc, was killed from outside, if that led to this exception."""
    for each in chain_of(error):
        if isinstance(each, subprocess.CalledProcessError) and each.returncode < 0:
            program = each.cmd if isinstance(each.cmd, str | Path) else each.cmd[0]
            if -each.returncode not in CRASH_SIGNALS:
                return f"{Path(program).name} was killed by {signal_name(-each.returncode)} from outside"
    return None


def chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an exception and those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def signal_name(number: int) -> str:
    """Gives a signal's name, such as SIGKILL."""
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


trouble = Trouble()
