"""The list of jobs, a job's page, and what can be done to a job."""

from typing import Annotated, Literal

from fastapi import Form, Query, Response

from hexrig.access import Scope
from hexrig.compare.selector import Selector
from hexrig.compare.standing import failure_groups
from hexrig.job import JobFilter, JobState, RerunRequest
from hexrig_service.api.auth import TheCaller
from hexrig_service.api.paging import Cursor
from hexrig_service.compare import comparisons
from hexrig_service.queue import job_view, jobs
from hexrig_service.results import results, standings
from hexrig_service.submit import reruns
from hexrig_web.matrix.support_matrix import SupportMatrix
from hexrig_web.matrix.view import MatrixQuery, MatrixView
from hexrig_web.rendering import ThePage, see
from hexrig_web.routing import private_router, public_router
from hexrig_web.views.causes import causes
from hexrig_web.views.change_list import change_list

PAGE_SIZE = 30
MAX_CAUSES = 8
MAX_UNANSWERED = 5

router = public_router()
actions = private_router(Scope.SUBMIT)


@router.get("/ui/jobs")
def jobs_page(
    page: ThePage,
    q: Annotated[str, Query(max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")] = "",
    state: JobState | Literal[""] = "",
    cursor: Cursor = 0,
) -> Response:
    """Shows the jobs, newest first.

    `q` is a part of a name, or a label as KEY=VALUE. Only a search shows triages' jobs.
    """
    text = q.strip()
    wanted = JobFilter(state=[state] if state else [], **({"label": [text]} if "=" in text else {"name": text or None}))
    with page.service.database.read() as tx:
        found, following = job_view.listed(tx, wanted, PAGE_SIZE, cursor, with_experiments=bool(text))
    return page.render("jobs.html", jobs=found, following=following, q=q, state=state, states=list(JobState))


@router.get("/ui/jobs/{job_id}")
def job_page(page: ThePage, job_id: str, query: Annotated[MatrixQuery, Query()]) -> Response:
    """Shows a job: its progress, its matrix, its failures by cause, and its changes from the baseline."""
    with page.service.database.read() as tx:
        row = jobs.find(tx, job_id)
        job, found = job_view.of(tx, row), standings.picked(tx, Selector({"job": job_id}))
        groups = failure_groups(found)
        unanswered = [each.id for each in found if not each.verdict.is_conclusive]
        changes = None
        if job.baseline:
            pairs = comparisons.paired_with_baseline(tx, page.service.artifacts, row, jobs.plan_of(row).fail_on_drift)
            changes = change_list(comparisons.summary(tx, pairs, job.baseline, f"job:{job.id}"), pairs)
        return page.render(
            "job.html",
            job=job,
            plan=jobs.plan_of(row),
            view=MatrixView(SupportMatrix.of(found, "soc").only(query.keeps), query, f"/ui/jobs/{job.id}"),
            groups=len(groups),
            causes=causes(tx, groups[:MAX_CAUSES]),
            unanswered=list(results.by_ids(tx, unanswered[:MAX_UNANSWERED]).values()),
            unanswered_count=len(unanswered),
            changes=changes,
        )


@actions.post("/ui/jobs/{job_id}/cancel")
def cancel_job(page: ThePage, job_id: str) -> Response:
    """Cancels a job, and goes back to its page."""
    with page.service.database.write() as tx:
        jobs.cancel(tx, jobs.find(tx, job_id))
    return see(f"/ui/jobs/{job_id}")


@actions.post("/ui/jobs/{job_id}/rerun")
def rerun_job(
    page: ThePage, caller: TheCaller, job_id: str, only: Annotated[Literal["all", "failures"], Form()] = "all"
) -> Response:
    """Submits a job's cells or its failures again, and goes to the new job's page."""
    job = reruns.rerun(page.service, job_id, RerunRequest(only=only), caller)
    return see(f"/ui/jobs/{job.id}")
