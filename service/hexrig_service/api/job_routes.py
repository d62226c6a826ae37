"""Routes for jobs."""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from hexrig.access import Scope
from hexrig.case import CaseSummary, ExportedCase, ProgramCase, SourceCase
from hexrig.changes import Change
from hexrig.job import Job, JobRequest, Page
from hexrig.result import Result
from hexrig_catalogue.catalogue import summaries
from hexrig_service import comparisons, jobs, results, submission
from hexrig_service.api import upload_routes
from hexrig_service.api.auth import TheCaller, TheService, check_scope, needs
from hexrig_service.api.paging import DEFAULT_LIMIT, Cursor, Limit, page, slice_of
from hexrig_service.job_cases import check_uploads
from hexrig_service.job_view import job_view, newest_jobs

router = APIRouter(dependencies=needs(Scope.READ), tags=["jobs"])
router.include_router(upload_routes.router)


@router.post("/jobs", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.SUBMIT))
def submit_job(service: TheService, caller: TheCaller, request: JobRequest, response: Response) -> Job:
    """Queue cases × recipes × SoCs × builds × SDKs. The job is durable when this answers."""
    # Loading a .pt2 unpickles it, and a .pte holds code for the HTP.
    if any(isinstance(case, SourceCase | ExportedCase | ProgramCase) for case in request.cases):
        check_scope(caller, Scope.SUBMIT_CODE)
    check_uploads(request, service.artifacts)
    job = submission.submit(service, request, caller.name)
    response.headers["Location"] = f"/jobs/{job.id}"
    return job


@router.get("/jobs")
def list_jobs(service: TheService, request: Request, cursor: Cursor = 0, limit: Limit = 50) -> Page[Job]:
    """Newest first."""
    with service.database.read() as tx:
        found = newest_jobs(tx, limit + 1, cursor)
    return page(request, found[:limit], cursor + limit if len(found) > limit else None)


@router.get("/jobs/{job_id}")
def get_job(service: TheService, job_id: str) -> Job:
    with service.database.read() as tx:
        return job_view(tx, jobs.find(tx, job_id))


@router.post("/jobs/{job_id}/cancel", dependencies=needs(Scope.SUBMIT))
def cancel_job(service: TheService, job_id: str) -> Job:
    """Stop what is left of a job. Its results so far are kept."""
    with service.database.write() as tx:
        jobs.cancel(tx, jobs.find(tx, job_id))
        return job_view(tx, jobs.find(tx, job_id))


@router.get("/jobs/{job_id}/results")
def list_results(
    service: TheService, request: Request, job_id: str, cursor: Cursor = 0, limit: Limit = DEFAULT_LIMIT
) -> Page[Result]:
    """The cells that have a verdict so far."""
    with service.database.read() as tx:
        found = results.of_job(tx, jobs.find(tx, job_id).id, cursor, limit + 1)
    return page(request, found[:limit], found[limit - 1].id if len(found) > limit else None)


@router.get("/jobs/{job_id}/changes")
def list_changes(
    service: TheService, request: Request, job_id: str, cursor: Cursor = 0, limit: Limit = DEFAULT_LIMIT
) -> Page[Change]:
    """The job's results against its baseline, as that was when the job was submitted."""
    with service.database.read() as tx:
        return slice_of(request, comparisons.against_baseline(tx, jobs.find(tx, job_id)), cursor, limit)


@router.get("/cases")
def list_cases(request: Request, cursor: Cursor = 0, limit: Limit = DEFAULT_LIMIT) -> Page[CaseSummary]:
    """The built-in cases."""
    return slice_of(request, summaries(), cursor, limit)
