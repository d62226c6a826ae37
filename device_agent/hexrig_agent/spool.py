"""Keeps each result on the agent's disk from before it is sent until the service has answered.

scratch/NAME/    a cell that is being run; worthless after a restart
results/NAME/    the same folder once the cell has ended, with what to report
"""

import hashlib
import logging
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hexrig.errors import AccessError, InputError, LabError, LeaseLostError, ServiceAwayError
from hexrig.record import Record
from hexrig.runtime.work_client import HeldLease, WorkClient
from hexrig.work import Lease, Release, StepReport

REPORT = "report.json"

log = logging.getLogger(__name__)


class _Entry(Record):
    lease: Lease
    step: StepReport
    files: dict[str, Path]
    """Within its folder, by digest."""


class Spool:
    """One agent's folders of running cells and of unsent results."""

    def __init__(self, folder: Path) -> None:
        self._scratch = folder / "scratch"
        self._results = folder / "results"
        shutil.rmtree(self._scratch, ignore_errors=True)
        for each in (self._scratch, self._results):
            each.mkdir(exist_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Gives a new folder for a cell's files, and removes it after the block unless `keep` has taken it."""
        folder = self._scratch / uuid.uuid4().hex
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def keep(self, scratch: Path, lease: Lease, step: StepReport, artifacts: Mapping[str, Path]) -> Path:
        """Writes the step's report into its scratch folder and moves that among the results; gives its new path."""
        files = {digest: path.relative_to(scratch) for digest, path in artifacts.items()}
        (scratch / REPORT).write_text(_Entry(lease=lease, step=step, files=files).model_dump_json(), "utf-8")
        return scratch.rename(self._results / scratch.name)

    def waiting(self) -> list[Path]:
        """Lists the folders of the results that have not been sent."""
        return sorted(self._results.iterdir())


def send(client: WorkClient, result: Path) -> Lease:
    """Reports a kept result and gives its lease. Its folder is removed, unless sending it again could succeed."""
    may_succeed = False
    try:
        entry = _Entry.model_validate_json((result / REPORT).read_bytes())
        files = {digest: result / path for digest, path in entry.files.items()}
        HeldLease(client, entry.lease).report(files, [entry.step])
        return entry.lease
    except (ServiceAwayError, AccessError):
        may_succeed = True
        raise
    finally:
        if not may_succeed:
            shutil.rmtree(result)


def send_left_over(client: WorkClient, result: Path) -> None:
    """Reports a result that an earlier process kept, and gives the rest of its lease back to the queue."""
    try:
        lease = send(client, result)
        client.post_to_lease(lease, "release", Release(token=lease.token))
    except AccessError:
        raise
    except (LeaseLostError, ValueError, OSError) as error:
        log.warning("a result from before the restart is dropped, and its cell runs again: %s", error)


@contextmanager
def open_spool(home: Path, name: str) -> Iterator[Spool]:
    """Opens the spool of the agent with this name, and locks it against a second agent of that name."""
    folder = home / "agents" / hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    lock = FileLock(folder / "lock", timeout=0)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"an agent named {name!r} is running already: give this one another", "--name") from error
    except OSError as error:
        raise LabError(f"can't keep results in {folder} ({error.strerror}): set HEXRIG_HOME") from error
    try:
        yield Spool(folder)
    finally:
        lock.release()
