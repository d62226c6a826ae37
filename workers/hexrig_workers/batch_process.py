"""The worker's side of a batch's process: it sends the request, and reads observations until the end.

What comes back is untrusted, since a case's code has run there: it is parsed as JSON and validated.
"""

import json
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hexrig.errors import LabError
from hexrig.observation import blobs_in
from hexrig.work import StepReport
from hexrig_workers.warm import WarmProcess

POLL_INTERVAL_S = 0.1
# Steps that end close together go to the service in one request.
GATHER_S = 1.0
READ_BYTES = 1 << 20
END_LINE = b"end"

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The batch was stopped from outside, through no fault."""


def run_batch(
    warm: WarmProcess, request: Mapping[str, Any], should_stop: Callable[[], bool]
) -> Iterator[list[StepReport]]:
    """The batch's reports, a few at a time. Nothing of it runs once this ends, however it ends."""
    with warm.fork_batch() as channel:
        first_line = channel.recv(32)
        if not first_line:
            raise LabError(f"the build's warm process has died: {warm.last_words()}")
        try:
            channel.sendall(json.dumps(request).encode() + b"\n")
            yield from _gathered(_lines(channel, should_stop))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(int(first_line), signal.SIGKILL)


def _lines(channel: socket.socket, should_stop: Callable[[], bool]) -> Iterator[bytes]:
    """With an empty line now and then, while nothing comes."""
    channel.settimeout(POLL_INTERVAL_S)
    unfinished = b""
    while not should_stop():
        try:
            data = channel.recv(READ_BYTES)
        except TimeoutError:
            yield b""
            continue
        *lines, unfinished = (unfinished + data).split(b"\n")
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
                log.warning("a batch sent a line that is no observation: %s", error)
        if not reports:
            due = time.monotonic() + GATHER_S
        elif time.monotonic() >= due:
            yield reports
            reports, due = [], time.monotonic() + GATHER_S
    if reports:
        yield reports


def files_of(reports: object, folder: Path) -> dict[str, Path]:
    files = {blob.digest: folder / blob.digest for blob in blobs_in(reports)}
    for path in files.values():
        if path.is_symlink() or not path.is_file():
            raise LabError(f"a batch named the artifact {path.name}, which it did not write")
    return files
