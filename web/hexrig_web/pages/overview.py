"""The first page: what broke, how much works where, and whether the lab is healthy."""

from fastapi import Response

from hexrig.access import Scope
from hexrig.compare.standing import failure_groups
from hexrig.job import Job, JobFilter, JobState
from hexrig_service.nightly import sweeps
from hexrig_service.queue import job_view
from hexrig_service.results import standings
from hexrig_service.store.database import Transaction
from hexrig_web.matrix.cell_query import CellQuery
from hexrig_web.rendering import ThePage, link, see
from hexrig_web.routing import public_router
from hexrig_web.views.causes import causes
from hexrig_web.views.lab_health import LabHealth

MAX_CAUSES = 4
MAX_JOBS = 5
SEARCHED_JOBS = 15

router = public_router()


@router.get("/")
def overview(page: ThePage, select: str = "") -> Response:
    """Shows the overview. With a selector, it goes to that selector's matrix instead."""
    if select.strip():
        return see(link("/ui/matrix", select=select))
    with page.service.database.read() as tx:
        groups = sorted(
            (g for g in failure_groups(standings.failing(tx)) if g.untriaged), key=lambda group: not group.new
        )
        active = _peoples_jobs(tx, JobState.QUEUED, JobState.RUNNING)
        ended = _peoples_jobs(tx, JobState.FINISHED, JobState.CANCELLED)
        tables = page.request.app.state.pass_rates.tables(tx)
        rates = [rate for table in tables for rate in table.now.values()]
        return page.render(
            "overview.html",
            sweeps=sweeps.last_ended(tx) if page.can(Scope.READ) else [],
            lab=LabHealth.load(tx) if page.can(Scope.READ) else None,
            groups=groups,
            causes=causes(tx, groups[:MAX_CAUSES]),
            tables=tables,
            answered=sum(rate.judged for rate in rates),
            unanswered=sum(rate.counts.total() - rate.judged for rate in rates),
            everything=CellQuery(),
            active=active,
            jobs=[*active, *ended][:MAX_JOBS],
        )


def _peoples_jobs(tx: Transaction, *states: JobState) -> list[Job]:
    return job_view.listed(tx, JobFilter(state=list(states)), SEARCHED_JOBS, with_experiments=False)[0]
