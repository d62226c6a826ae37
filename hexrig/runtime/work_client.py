"""The HTTP client of workers and agents: claim, heartbeat, report."""

import hashlib
import io
import logging
import threading
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hexrig.errors import HexrigError, LabError, LeaseLostError
from hexrig.files import BlobList, Parcel, in_parcels
from hexrig.observation import Blob, blobs_in
from hexrig.record import Record
from hexrig.runtime.transport import Transport
from hexrig.study import Study
from hexrig.toolchain import Progress
from hexrig.work import (
    Claim,
    Drawn,
    Environment,
    Heartbeat,
    Lease,
    Presence,
    ProofReport,
    Release,
    Remaining,
    Report,
    StepReport,
    StudyReport,
)

MAX_INLINE_ARTIFACT_BYTES = 128 * 1024
MAX_INLINE_TOTAL_BYTES = 4 * 1024 * 1024
# A progress bar needs news far more often than a lease needs a heartbeat.
PROGRESS_INTERVAL_S = 0.25

log = logging.getLogger(__name__)


class WorkClient(Transport):
    """The connection over which a worker or an agent takes work and reports on it."""

    def announce(self, presence: Presence) -> None:
        """Tells the service that this worker or agent is there, and what it has. Call it every PRESENCE_INTERVAL_S."""
        self._request("POST", "/presence", presence, repeatable=False)

    def claim(self, claim: Claim) -> Lease | None:
        """Asks for work, and gives its lease, or None if there is none."""
        response = self._request("POST", "/leases", claim, repeatable=False)
        return Lease.model_validate_json(response.content) if response.content else None

    def download_all(self, blobs: Iterable[Blob], folder: Path) -> None:
        """Fetches artifacts into a folder, under their digests. Small ones share a request."""
        for group in in_parcels(blobs):
            if len(group) == 1:
                self.download(group[0], folder / group[0].digest)
                continue
            answer = io.BytesIO(self._request("POST", "/artifacts/parcel", BlobList(blobs=group)).content)
            for blob in group:
                if hashlib.sha256(data := answer.read(blob.size)).hexdigest() != blob.digest:
                    raise LabError(f"the artifact {blob.digest} arrived damaged from {self.url}")
                (folder / blob.digest).write_bytes(data)

    def upload_all(self, blobs: Iterable[Blob], files: Mapping[str, Path]) -> None:
        """Stores artifacts, whose paths `files` has by digest. Small ones share a request."""
        for group in in_parcels(blobs):
            if len(group) == 1:
                _check_content(group[0].digest, self.upload(files[group[0].digest]).digest)
            else:
                self._request("POST", "/artifacts", Parcel(contents=_encoded(group, files)))

    def post_to_lease(self, lease: Lease, action: str, body: Record, repeatable: bool = True) -> bytes:
        """Posts to one of a lease's routes, such as `heartbeat`, and gives the answer's body."""
        return self._request("POST", f"/leases/{lease.id}/{action}", body, repeatable=repeatable).content


class HeldLease:
    """A lease whose heartbeat is being kept up; see `holding`."""

    def __init__(self, client: WorkClient, lease: Lease) -> None:
        self.client = client
        self.lease = lease
        self.began = time.monotonic()
        self.lost = threading.Event()
        """Set when the lease has expired or its job was cancelled: stop the work."""
        self.progress: Progress | None = None
        self.log = logging.LoggerAdapter(log, {"lease": lease.id, "job": lease.job})
        self._stored: set[str] = set()

    def show(self, progress: Progress) -> None:
        """Sets the progress that the next heartbeat carries."""
        # A notice stays, since the download that it came with may be over before anyone has looked.
        notice = progress.notice or (self.progress and self.progress.notice)
        self.progress = progress.model_copy(update={"notice": notice})

    def report(
        self,
        files: Mapping[str, Path],
        steps: Sequence[StepReport] = (),
        proofs: Sequence[ProofReport] = (),
        left_runs: Sequence[int] = (),
    ) -> None:
        """Reports steps and proofs, with their artifacts.

        `files` has the path of each new artifact that they name, by its digest.
        """
        new = {blob.digest: blob for blob in blobs_in([*steps, *proofs]) if blob.digest not in self._stored}
        inline, apart, inline_bytes = [], [], 0
        for blob in new.values():
            if blob.size <= MAX_INLINE_ARTIFACT_BYTES and inline_bytes < MAX_INLINE_TOTAL_BYTES:
                inline.append(blob)
                inline_bytes += blob.size
            else:
                apart.append(blob)
        self.client.upload_all(apart, files)
        report = Report(
            token=self.lease.token,
            steps=tuple(steps),
            proofs=tuple(proofs),
            artifacts=_encoded(inline, files),
            left_runs=tuple(left_runs),
        )
        self.client.post_to_lease(self.lease, "reports", report)
        self._stored.update(new)
        for step in steps:
            fields = {"lease": self.lease.id, "job": self.lease.job, "cell": step.cell, "step": step.observation.step}
            log.info("step reported", extra=fields)

    def report_study(self, news: Study, files: Mapping[str, Path] | None = None) -> None:
        """Reports what a study has newly found. `files` has the path of each artifact that it names, by its digest."""
        for digest, path in (files or {}).items():
            _check_content(digest, self.client.upload(path).digest)
        self.client.post_to_lease(self.lease, "study", StudyReport(token=self.lease.token, news=news))

    def report_drawn(self, drawn: Drawn) -> None:
        """Reports the cases of a draw."""
        self.client.post_to_lease(self.lease, "reports", Report(token=self.lease.token, drawn=drawn))

    def reuse(self, environment: Environment) -> Remaining:
        """Has the service reuse earlier observations from this environment, and gives the work that remains."""
        return Remaining.model_validate_json(self.client.post_to_lease(self.lease, "reuse", environment))

    def _beat_until(self, done: threading.Event) -> None:
        interval_s = self.lease.heartbeat_interval_s
        tick_s = min(PROGRESS_INTERVAL_S, interval_s)
        sent, silent_s = None, 0.0
        while not done.wait(tick_s):
            silent_s += tick_s
            if self.progress == sent and silent_s < interval_s:
                continue
            sent, silent_s = self.progress, 0.0
            try:
                heartbeat = Heartbeat(token=self.lease.token, progress=sent)
                self.client.post_to_lease(self.lease, "heartbeat", heartbeat, repeatable=False)
            except LeaseLostError:
                self.lost.set()
                return
            except HexrigError as error:
                self.log.warning("a heartbeat failed: %s", error)


def _encoded(blobs: Iterable[Blob], files: Mapping[str, Path]) -> dict[str, bytes]:
    contents = {}
    for blob in blobs:
        with files[blob.digest].open("rb") as file:
            data = file.read(blob.size)
        _check_content(blob.digest, hashlib.sha256(data).hexdigest())
        contents[blob.digest] = b64encode(data)
    return contents


def _check_content(named: str, actual: str) -> None:
    # The service may hold that digest already, and naming it would open another's artifact to this result.
    if actual != named:
        raise LabError(f"the file of the artifact {named} has other content")


@contextmanager
def holding(client: WorkClient, lease: Lease) -> Iterator[HeldLease]:
    """Keeps a lease alive while the block runs, then releases it.

    An exception from the block is logged and becomes a lab fault of the unreported steps. It goes no further, so that
    one bad batch cannot stop its holder.
    """
    held = HeldLease(client, lease)
    done = threading.Event()
    threading.Thread(target=held._beat_until, args=(done,), name=f"lease-{lease.id}", daemon=True).start()
    fault = None
    try:
        yield held
    except LeaseLostError as error:
        held.log.info("%s", error)
    except Exception as error:
        expected = isinstance(error, HexrigError)
        fault = str(error) if expected else f"{type(error).__name__}: {error}"
        held.log.warning("%s", fault, exc_info=not expected)
    finally:
        done.set()
        try:
            client.post_to_lease(lease, "release", Release(token=lease.token, fault=fault), repeatable=False)
        except HexrigError as error:
            held.log.info("the lease was not released, and will expire: %s", error)
