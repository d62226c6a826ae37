"""The client's calls for jobs, the gate and reports."""

import math
import time
import uuid
from collections.abc import Callable, Iterator
from http import HTTPStatus
from urllib.parse import quote

from hexrig.case import CaseSummary, LeftOut
from hexrig.changes import Change
from hexrig.client.listing import Listing
from hexrig.errors import InputError
from hexrig.gate import Gate
from hexrig.job import CellCount, Job, JobFilter, JobRequest, Pruned, PruneRequest, Rerun, RerunRequest
from hexrig.reach import Reach
from hexrig.record import Record
from hexrig.reports.formats import ComparisonFormat, JobFormat
from hexrig.result import Result

# Shorter than the time that a stopping service gives its requests, and than any proxy's patience.
LONG_POLL_S = 4.0
PROGRESS_INTERVAL_S = 0.5


class JobCalls(Listing):
    """The part of `Client` that submits, follows and reports jobs."""

    def submit(self, request: JobRequest, idempotency_key: str | None = None) -> Job:
        """Submits a job, and gives it without waiting for its results.

        It is retried while the service is away, and never makes two jobs. Give a key to make that hold across calls.
        """
        return self._new_job("/jobs", request, idempotency_key)

    def count_cells(self, request: JobRequest) -> CellCount:
        """Checks a request, and counts the cases and cells that its job would have. Nothing is queued."""
        return CellCount.read(self._request("POST", "/jobs/count", request).content)

    def rerun(
        self,
        job_id: str,
        only: Rerun = "all",
        fresh: bool = True,
        idempotency_key: str | None = None,
    ) -> Job:
        """Runs an ended job's cells again as a new job: all of them, the failed, the unfinished, or both of those."""
        return self._new_job(f"{_job_path(job_id)}/rerun", RerunRequest(only=only, fresh=fresh), idempotency_key)

    def delete_job(self, job_id: str) -> None:
        """Deletes an ended job with its results, and returns when all of them are gone. It needs the scope `admin`."""
        while self._request("DELETE", _job_path(job_id)).status_code == HTTPStatus.ACCEPTED:
            pass

    def prune_jobs(self, older_than_days: int, dry_run: bool = False) -> Pruned:
        """Starts to delete the old jobs of which no result is still in use. `delete_job` waits until one is gone."""
        request = PruneRequest(older_than_days=older_than_days, dry_run=dry_run)
        return Pruned.read(self._request("POST", "/jobs/prune", request).content)

    def job(self, job_id: str) -> Job:
        """Fetches a job's present state and counts."""
        return Job.read(self._request("GET", _job_path(job_id)).content)

    def jobs(self, which: JobFilter | None = None) -> Iterator[Job]:
        """Yields the jobs that meet a filter, newest first. They are fetched as they are needed."""
        return self._items(Job, "/jobs", (which or JobFilter()).model_dump(mode="json", exclude_defaults=True))

    def wait(
        self, job_id: str, timeout_s: float | None = None, on_progress: Callable[[Job], None] | None = None
    ) -> Job:
        """Waits for a job to end and gives it, or gives it as it is after `timeout_s`.

        `on_progress` is called with the job after each poll.
        """
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        while True:
            poll_s = min(PROGRESS_INTERVAL_S if on_progress else LONG_POLL_S, max(0, deadline - time.monotonic()))
            response = self._request("GET", f"{_job_path(job_id)}/wait", params={"timeout_s": poll_s})
            job = Job.read(response.content)
            if on_progress:
                on_progress(job)
            if job.state.has_ended or time.monotonic() >= deadline:
                return job

    def cancel(self, job_id: str) -> Job:
        """Stops what is left of a job. Its results so far are kept."""
        return Job.read(self._request("POST", f"{_job_path(job_id)}/cancel").content)

    def results(self, job_id: str) -> list[Result]:
        """Fetches the results that a job has so far."""
        return list(self._items(Result, f"{_job_path(job_id)}/results"))

    def changes(self, job_id: str) -> list[Change]:
        """Compares a job's results with its baseline, cell by cell."""
        return list(self._items(Change, f"{_job_path(job_id)}/changes"))

    def gate(self, job_id: str) -> Gate:
        """Fetches the gate's answer for a job. Its exit status is 3 until the job has ended."""
        return Gate.read(self._request("GET", f"{_job_path(job_id)}/gate").content)

    def report(self, job_id: str, form: JobFormat) -> str:
        """Fetches a job's report as JSON, JUnit XML, CSV or Markdown."""
        return self._request("GET", f"{_job_path(job_id)}/report", params={"format": form}).text

    def comparison_gate(self, base: str, candidate: str, fail_on_drift: bool = False) -> Gate:
        """Fetches the gate's answer for the results of one selector against those of another."""
        params = {"base": base, "candidate": candidate, "fail_on_drift": fail_on_drift}
        return Gate.read(self._request("GET", "/compare/gate", params=params).content)

    def comparison_report(self, base: str, candidate: str, form: ComparisonFormat, fail_on_drift: bool = False) -> str:
        """Fetches the comparison of two selectors as JSON, CSV, Markdown or HTML."""
        params = {"base": base, "candidate": candidate, "format": form, "fail_on_drift": fail_on_drift}
        return self._request("GET", "/compare/report", params=params).text

    def reach(self, job_id: str, build: str | None = None) -> Reach:
        """Tells which of a traced job's cases ran each line of a build's backend."""
        params = {"build": build} if build else {}
        return Reach.read(self._request("GET", f"{_job_path(job_id)}/reach", params=params).content)

    def left_out(self, suite: str) -> list[LeftOut]:
        """Lists those of ExecuTorch's own tests that a suite has no case for."""
        return list(self._items(LeftOut, "/cases/left-out", {"suite": suite}))

    def cases(self) -> list[CaseSummary]:
        """Lists the built-in cases."""
        return list(self._items(CaseSummary, "/cases"))

    def _new_job(self, path: str, request: Record, key: str | None) -> Job:
        if key is not None and not (key.strip() and key.isascii() and key.isprintable()):
            raise InputError(f"an idempotency key must be printable ASCII, not {key!r}")
        headers = {"Idempotency-Key": key.strip() if key else str(uuid.uuid4())}
        # An older service refuses a field that it does not know, even one that is not used.
        response = self._request("POST", path, request, headers=headers, without_defaults=True)
        return Job.read(response.content)


def _job_path(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"
