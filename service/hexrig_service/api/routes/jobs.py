"""Routes for jobs."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from hexrig.access import Scope
from hexrig.case import CaseSummary, LeftOut
from hexrig.changes import Change
from hexrig.errors import InputError, unknown_value
from hexrig.job import CellCount, Job, JobFilter, JobRequest, Page, Pruned, PruneRequest, RerunRequest
from hexrig.reach import Reach
from hexrig.result import Result
from hexrig_catalogue.catalogue import SUITE_PREFIX, left_out, summaries
from hexrig_service.api.auth import TheCaller, TheService, needs
from hexrig_service.api.paging import DEFAULT_LIMIT, Cursor, Limit, page, slice_of
from hexrig_service.api.routes import uploads
from hexrig_service.api.waiting import Watcher
from hexrig_service.compare import comparisons
from hexrig_service.ops import deletion, pruning
from hexrig_service.queue import job_view, jobs
from hexrig_service.results import reach, results
from hexrig_service.submit import reruns, submission

router = APIRouter(dependencies=needs(Scope.READ), tags=["jobs"])
router.include_router(uploads.router)

MAX_WAIT_S = 300

IdempotencyKey = Annotated[
    str | None,
    Header(
        pattern=r"^[ -~]+$",
        max_length=255,
        description="The same key and body give the same job again. The same key with another body is a 409.",
    ),
]


class JobQuery(JobFilter):
    """The query of `GET /jobs`: a filter, and the page to give."""

    cursor: Cursor = 0
    limit: Limit = 50


@router.post("/jobs", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.SUBMIT))
def submit_job(
    service: TheService,
    caller: TheCaller,
    request: JobRequest,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Queues a job of cases × recipes × SoCs × builds × SDKs. The job is durable when this answers."""
    return _accepted(response, submission.submit(service, request, caller, idempotency_key))


@router.post("/jobs/count", dependencies=needs(Scope.SUBMIT))
def count_cells(service: TheService, caller: TheCaller, request: JobRequest) -> CellCount:
    """Checks a request, and counts the cases and cells that its job would have. Nothing is queued."""
    return submission.count(service, request, caller)


@router.post("/jobs/{job_id}/rerun", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.SUBMIT))
def rerun_job(
    service: TheService,
    caller: TheCaller,
    job_id: str,
    response: Response,
    request: RerunRequest | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Queues a new job of an ended job's cells, or of some of them, against the same baseline."""
    return _accepted(response, reruns.rerun(service, job_id, request or RerunRequest(), caller, idempotency_key))


def _accepted(response: Response, job: Job) -> Job:
    response.headers["Location"] = f"/jobs/{job.id}"
    return job


@router.get("/jobs")
def list_jobs(service: TheService, request: Request, query: Annotated[JobQuery, Query()]) -> Page[Job]:
    """Lists the jobs that fit a filter, newest first, without follow-ups."""
    with service.database.read() as tx:
        return page(request, *job_view.listed(tx, query, query.limit, query.cursor))


@router.get("/jobs/{job_id}")
def get_job(service: TheService, job_id: str) -> Job:
    """Gives a job with its state, its counts of verdicts, and what it is waiting for."""
    with service.database.read() as tx:
        return job_view.of(tx, jobs.find(tx, job_id))


@router.get("/jobs/{job_id}/wait")
async def wait_for_job(
    service: TheService, request: Request, job_id: str, timeout_s: Annotated[float, Query(ge=0, le=MAX_WAIT_S)] = 30
) -> Job:
    """Gives a job as soon as it has ended, or as it is after `timeout_s`."""
    await Watcher.of(request.app, service).wait(job_id, timeout_s)
    return await run_in_threadpool(get_job, service, job_id)


@router.post("/jobs/{job_id}/cancel", dependencies=needs(Scope.SUBMIT))
def cancel_job(service: TheService, caller: TheCaller, job_id: str) -> Job:
    """Stops what is left of a job. Its results so far are kept."""
    with service.database.write() as tx:
        jobs.cancel(tx, jobs.find(tx, job_id), by=caller.name)
        return job_view.of(tx, jobs.find(tx, job_id))


@router.delete(
    "/jobs/{job_id}",
    status_code=HTTPStatus.NO_CONTENT,
    dependencies=needs(Scope.ADMIN),
    responses={HTTPStatus.ACCEPTED: {"description": "The scheduler goes on deleting it"}},
)
def delete_job(service: TheService, job_id: str) -> Response:
    """Deletes an ended job with its results, follow-ups and triages. The results before them stand again."""
    is_done = deletion.delete_job(service, job_id)
    return Response(status_code=HTTPStatus.NO_CONTENT if is_done else HTTPStatus.ACCEPTED)


@router.post("/jobs/prune", dependencies=needs(Scope.ADMIN))
def prune_jobs(service: TheService, request: PruneRequest) -> Pruned:
    """Starts to delete the old jobs of which no result is still in use, or with `dry_run` only names them."""
    return pruning.prune(service, request)


@router.get("/jobs/{job_id}/results")
def list_results(
    service: TheService, request: Request, job_id: str, cursor: Cursor = 0, limit: Limit = DEFAULT_LIMIT
) -> Page[Result]:
    """Lists the results of a job's cells that have a verdict so far."""
    with service.database.read() as tx:
        found = results.of_job(tx, jobs.find(tx, job_id).id, cursor, limit + 1)
    return page(request, found[:limit], found[limit - 1].id if len(found) > limit else None)


@router.get("/jobs/{job_id}/changes")
def list_changes(
    service: TheService, request: Request, job_id: str, cursor: Cursor = 0, limit: Limit = DEFAULT_LIMIT
) -> Page[Change]:
    """Compares a job's results with its baseline, as that was when the job was submitted."""
    with service.database.read() as tx:
        pairs, end = comparisons.paired_with_baseline(tx, service.artifacts, jobs.find(tx, job_id)), cursor + limit
        return page(request, comparisons.in_full(tx, pairs[cursor:end]), end if end < len(pairs) else None)


@router.get("/jobs/{job_id}/reach")
def get_reach(service: TheService, job_id: str, build: str | None = None) -> Reach:
    """Tells which of a traced job's cases ran each line of the backend. The build is by default the job's first."""
    with service.database.read() as tx:
        plan = jobs.plan_of(job := jobs.find(tx, job_id))
        if not plan.trace:
            raise InputError("the job was not traced; submit it with `trace`")
        if build not in (None, *plan.builds):
            raise InputError(unknown_value("build", str(build), plan.builds), "build")
        return reach.of_job(tx, service.artifacts, job.id, build or plan.builds[0])


@router.get("/cases/left-out")
def list_left_out(request: Request, suite: str, cursor: Cursor = 0, limit: Limit = DEFAULT_LIMIT) -> Page[LeftOut]:
    """Lists those of ExecuTorch's own tests that a suite has no case for, each with the reason."""
    return slice_of(request, left_out(f"{SUITE_PREFIX}{suite}"), cursor, limit)


@router.get("/cases")
def list_cases(request: Request, cursor: Cursor = 0, limit: Limit = DEFAULT_LIMIT) -> Page[CaseSummary]:
    """Lists the built-in cases, each with its suites."""
    return slice_of(request, summaries(), cursor, limit)
