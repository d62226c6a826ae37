"""The dashboard's pages."""

from http import HTTPStatus

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from hexrig.access import Scope
from hexrig.changes import ChangeKind
from hexrig.diagnosis import decode_log
from hexrig.errors import InputError
from hexrig.matrix import Matrix
from hexrig.selector import Selector
from hexrig_service import comparisons, jobs, results
from hexrig_service.api.auth import TheService, needs
from hexrig_service.api.paging import Id
from hexrig_service.job_view import job_view, newest_jobs
from hexrig_web.rendering import render

RECENT_JOBS = 10

router = APIRouter(dependencies=needs(Scope.READ))


@router.get("/")
def overview(service: TheService, select: str = "") -> HTMLResponse:
    with service.database.read() as tx:
        recent = newest_jobs(tx, RECENT_JOBS)
        try:
            found, error = (
                results.latest(tx, comparisons.resolved(tx, select) if select.strip() else Selector()),
                None,
            )
        except InputError as refusal:
            found, error = [], str(refusal)
    return render("overview.html", _status(error), matrix=Matrix.of(found), jobs=recent, select=select, error=error)


@router.get("/ui/jobs/{job_id}")
def job_page(service: TheService, job_id: str) -> HTMLResponse:
    with service.database.read() as tx:
        row = jobs.find(tx, job_id)
        job, found = job_view(tx, row), results.of_job(tx, row.id)
    failures = [result for result in found if not result.verdict.is_good]
    return render("job.html", job=job, matrix=Matrix.of(found), failures=failures)


@router.get("/ui/results/{result_id}")
def result_page(service: TheService, result_id: Id) -> HTMLResponse:
    with service.database.read() as tx:
        result, attempts = results.by_id(tx, result_id), results.attempts_of(tx, result_id)
    blobs = [attempt.observation.log if attempt.observation else None for attempt in attempts]
    logs = [blob and decode_log(service.artifacts.read(blob)) for blob in blobs]
    return render("result.html", result=result, attempts=list(zip(attempts, logs, strict=True)))


@router.get("/ui/compare")
def compare_page(service: TheService, base: str = "", candidate: str = "") -> HTMLResponse:
    try:
        with service.database.read() as tx:
            changes, error = comparisons.between(tx, base, candidate) if base or candidate else [], None
    except InputError as refusal:
        changes, error = [], str(refusal)
    groups = {kind: group for kind in ChangeKind if (group := [each for each in changes if each.change is kind])}
    return render("compare.html", _status(error), groups=groups, base=base, candidate=candidate, error=error)


def _status(error: str | None) -> HTTPStatus:
    return HTTPStatus.UNPROCESSABLE_ENTITY if error else HTTPStatus.OK
