"""The list of jobs, a job's page, and what can be done to a job."""

from typing import Annotated, Literal

from fastapi import Form, Query, Response

from hexrig.access import Scope
from hexrig.compare.selector import Selector
from hexrig.compare.standing import failure_groups
from hexrig.errors import InputError, NotFoundError
from hexrig.job import JobFilter, JobState, Rerun, RerunRequest
from hexrig_service.api.auth import TheCaller
from hexrig_service.api.paging import Cursor
from hexrig_service.compare import comparisons
from hexrig_service.ops import deletion
from hexrig_service.queue import job_view, jobs
from hexrig_service.results import results, standings
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.submit import reruns
from hexrig_web.complaints import complaint
from hexrig_web.matrix.cell_query import CellQuery, Typed
from hexrig_web.matrix.support_matrix import SupportMatrix
from hexrig_web.matrix.view import MatrixQuery, MatrixView
from hexrig_web.rendering import Page, ThePage, see
from hexrig_web.routing import Once, private_router, public_router
from hexrig_web.views.causes import causes
from hexrig_web.views.change_list import ChangeList, ChangesQuery

PAGE_SIZE = 30
MAX_CAUSES = 8
MAX_UNANSWERED = 5

router = public_router()
actions = private_router(Scope.SUBMIT)
admin_actions = private_router(Scope.ADMIN)


@router.get("/ui/jobs")
def jobs_page(
    page: ThePage, q: Annotated[Typed, Query()] = "", state: JobState | Literal[""] = "", cursor: Cursor = 0
) -> Response:
    """Shows the jobs, newest first. Only a search shows those of triages and hunts."""
    wanted, is_search = JobFilter(state=[state] if state else [], search=q), bool(q.strip())
    with page.service.database.read() as tx:
        found, following = job_view.listed(tx, wanted, PAGE_SIZE, cursor, with_experiments=is_search)
        others = JobFilter(state=[each for each in JobState if each is not state], search=q)
        has_others = bool(state and is_search and job_view.listed(tx, others, 1)[0])
    values = {"q": q, "state": state, "states": list(JobState), "has_others": has_others}
    return page.render("jobs.html", 200, jobs=found, following=following, **values)


def _changes(page: Page, tx: Transaction, job: JobRow) -> ChangeList | None:
    if (baseline := jobs.plan_of(job).baseline) is None:
        return None
    pairs = comparisons.paired_with_baseline(tx, page.service.artifacts, job)
    summary = comparisons.summary(tx, pairs, baseline, f"job:{job.public_id}")
    return ChangeList.of(summary, pairs, f"/ui/jobs/{job.public_id}/changes")


@router.get("/ui/jobs/{job_id}")
def job_page(page: ThePage, job_id: str, query: Annotated[MatrixQuery, Query()]) -> Response:
    """Shows a job: its progress, its matrix, its failures by cause, and its changes from the baseline."""
    with page.service.database.read() as tx:
        row = jobs.find(tx, job_id)
        job, found = job_view.of(tx, row), standings.picked(tx, Selector({"job": job_id}))
        groups = failure_groups(found)
        unanswered = [each.id for each in found if not each.verdict.is_conclusive]
        try:
            changes, error = _changes(page, tx, row), None
        except InputError as refusal:
            changes, error = None, complaint(refusal)
        return page.render(
            "job.html",
            job=job,
            plan=jobs.plan_of(row),
            view=MatrixView(SupportMatrix.of(found, "soc").only(query.keeps), query, f"/ui/jobs/{job.id}"),
            own=CellQuery(select=f"job:{job.id}"),
            is_experiment=row.purpose is not None,
            groups=len(groups),
            causes=causes(tx, groups[:MAX_CAUSES]),
            unanswered=list(results.by_ids(tx, unanswered[:MAX_UNANSWERED]).values()),
            unanswered_count=len(unanswered),
            changes=changes,
            error=error,
            parts=reruns.parts_of(tx, row, changes.pairs if changes else ()) if job.state.has_ended else None,
        )


@router.get("/ui/jobs/{job_id}/changes")
def job_changes_page(page: ThePage, job_id: str, query: Annotated[ChangesQuery, Query()]) -> Response:
    """Lists all cells of one cause of a job's changes from its baseline, or all those causes, a page at a time."""
    with page.service.database.read() as tx:
        if (changes := _changes(page, tx, jobs.find(tx, job_id))) is None:
            raise NotFoundError(f"the job {job_id} has no baseline")
    return page.render("changes.html", 200, section="jobs", back=f"/ui/jobs/{job_id}", **changes.listing(query))


@actions.post("/ui/jobs/{job_id}/cancel")
def cancel_job(page: ThePage, caller: TheCaller, job_id: str) -> Response:
    """Cancels a job, and goes back to its page."""
    with page.service.database.write() as tx:
        jobs.cancel(tx, jobs.find(tx, job_id), by=caller.name)
    return see(f"/ui/jobs/{job_id}")


@actions.post("/ui/jobs/{job_id}/rerun")
def rerun_job(
    page: ThePage, caller: TheCaller, once: Once, job_id: str, only: Annotated[Rerun, Form()] = "all"
) -> Response:
    """Submits a job's cells or some of them again, and goes to the new job's page."""
    job = reruns.rerun(page.service, job_id, RerunRequest(only=only), caller, once)
    return see(f"/ui/jobs/{job.id}")


@admin_actions.post("/ui/jobs/{job_id}/delete")
def delete_job(page: ThePage, job_id: str) -> Response:
    """Deletes a job with its results, and goes to the list."""
    deletion.delete_job(page.service, job_id)
    return see("/ui/jobs")
