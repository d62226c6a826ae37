"""The client's calls for jobs."""

from urllib.parse import quote

from hexrig.case import CaseSummary
from hexrig.changes import Change
from hexrig.client.listing import Listing
from hexrig.job import Job, JobRequest
from hexrig.result import Result


class JobCalls(Listing):
    def submit(self, request: JobRequest) -> Job:
        return Job.model_validate_json(self._request("POST", "/jobs", request, repeatable=False).content)

    def job(self, job_id: str) -> Job:
        return Job.model_validate_json(self._request("GET", _job_path(job_id)).content)

    def cancel(self, job_id: str) -> Job:
        return Job.model_validate_json(self._request("POST", f"{_job_path(job_id)}/cancel").content)

    def results(self, job_id: str) -> list[Result]:
        return list(self._items(Result, f"{_job_path(job_id)}/results"))

    def changes(self, job_id: str) -> list[Change]:
        """The job's results against its baseline."""
        return list(self._items(Change, f"{_job_path(job_id)}/changes"))

    def cases(self) -> list[CaseSummary]:
        return list(self._items(CaseSummary, "/cases"))


def _job_path(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"
