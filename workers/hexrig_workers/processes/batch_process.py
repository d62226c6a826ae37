"""Talks to a batch's process from the worker: it sends the request, and reads observations until the end.

What comes back is untrusted, since a case's code has run there: it is parsed as JSON and validated.
"""

import json
import logging
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from hexrig.errors import LabError
from hexrig.observation import Stage, blobs_in
from hexrig.work import StepReport
from hexrig_workers.processes.hub_files import HubFiles
from hexrig_workers.processes.scratch import Scratch
from hexrig_workers.processes.warm import START_TIMEOUT_S, WarmProcess
from hexrig_workers.processes.watchdog import Allowance

if TYPE_CHECKING:
    from hexrig_pipeline.messages.requests import Request

POLL_INTERVAL_S = 0.1
# Steps that end close together go to the service in one request.
GATHER_S = 1.0
READ_BYTES = 1 << 20
MAX_LINE_BYTES = 24 << 20
END_LINE = b"end"
FETCH = b"fetch "
STAGE_LINE = re.compile(rb"stage ([a-z_]{1,16})")
QUIET_S = 2.0

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The batch was stopped from outside, through no fault."""


def run_batch(
    warm: WarmProcess,
    request: "Request",
    allowance: Allowance,
    scratch: Scratch,
    should_stop: Callable[[], bool],
    show: Callable[[str, float], None],
) -> Iterator[list[StepReport]]:
    """Runs a batch and yields its reports, a few at a time. However this ends, none of its processes is left.

    Once it takes long, `show` is given each stage, with the monotonic time at which that began.
    """
    with warm.fork_batch() as channel:
        hub = HubFiles()
        with warm.watchdog.watching(_group_of_batch(warm, channel), allowance, scratch):
            channel.sendall(json.dumps(request).encode() + b"\n")
            for reports in _gathered(_answering(_showing(_lines(channel, should_stop), show), channel, hub)):
                failures = (report.observation.failure for report in reports)
                is_invalid = any(failure and failure.stage is Stage.CASE for failure in failures)
                if is_invalid and (fault := hub.fault or hub.remove_damaged()):
                    raise fault
                yield reports


def _group_of_batch(warm: WarmProcess, channel: socket.socket) -> int:
    """Reads the batch's process group and checks it: the worker will kill it, and an uploaded wheel may lie."""
    channel.settimeout(START_TIMEOUT_S)
    with suppress(ValueError, OverflowError, OSError):
        pid = int(channel.recv(32))
        if os.getpgid(pid) == pid != warm.pid == os.getsid(pid):
            return pid
    raise LabError(f"the build's warm process has died: {warm.last_words()}")


def _answering(lines: Iterator[bytes], channel: socket.socket, hub: HubFiles) -> Iterator[bytes]:
    """Takes out the requests for files, and answers each from a thread, so that a download can be walked away from."""

    def answer(request: bytes) -> None:
        reply = json.dumps(hub.fetch(request)).encode() + b"\n"
        is_fetching.clear()
        with suppress(OSError):
            channel.sendall(reply)

    is_fetching = threading.Event()
    for line in lines:
        if not line.startswith(FETCH):
            yield line
        elif not is_fetching.is_set():
            is_fetching.set()
            threading.Thread(target=answer, args=(line.removeprefix(FETCH),), daemon=True).start()


def _showing(lines: Iterator[bytes], show: Callable[[str, float], None]) -> Iterator[bytes]:
    """Takes out the news of stages. A short batch's are not shown, since each would cost a heartbeat."""
    due, unshown = time.monotonic() + QUIET_S, None
    for line in lines:
        if match := STAGE_LINE.fullmatch(line):
            unshown = (match[1].decode(), time.monotonic())
        if unshown and time.monotonic() >= due:
            show(*unshown)
            unshown = None
        yield b"" if match else line


def _lines(channel: socket.socket, should_stop: Callable[[], bool]) -> Iterator[bytes]:
    """Yields the lines that the batch sends, and an empty one now and then while nothing comes."""
    channel.settimeout(POLL_INTERVAL_S)
    unfinished = b""
    while not should_stop():
        try:
            data = channel.recv(READ_BYTES)
        except TimeoutError:
            yield b""
            continue
        *lines, unfinished = (unfinished + data).split(b"\n")
        if len(unfinished) > MAX_LINE_BYTES:
            raise LabError(f"a batch sent an observation of over {MAX_LINE_BYTES >> 20} MB")
        yield from (line for line in lines if line != END_LINE)
        if not data or END_LINE in lines:
            return
    raise StoppedError


def _gathered(lines: Iterator[bytes]) -> Iterator[list[StepReport]]:
    reports: list[StepReport] = []
    due = time.monotonic()
    for line in lines:
        if line:
            try:
                reports.append(StepReport.model_validate_json(line))
            except ValidationError as error:
                log.warning("a batch sent a line that is no observation: %.500s", error)
        if not reports:
            due = time.monotonic() + GATHER_S
        elif time.monotonic() >= due:
            yield reports
            reports, due = [], time.monotonic() + GATHER_S
    if reports:
        yield reports


def files_of(reports: object, folder: Path) -> dict[str, Path]:
    """Gives the file of each artifact that the reports name, by digest. Raises LabError if the batch wrote none."""
    files = {}
    for blob in blobs_in(reports):
        path = files[blob.digest] = folder / blob.digest
        if path.is_symlink() or not path.is_file() or path.stat().st_size != blob.size:
            raise LabError(f"a batch named the artifact {path.name}, which it did not write")
    return files
