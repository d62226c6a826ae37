"""Routes for the gate's answer, and for reports: JSON, JUnit, CSV, Markdown and HTML."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from hexrig.access import Scope
from hexrig.gate import Gate
from hexrig.job import Job, Page
from hexrig.record import Record
from hexrig.reports.changes_csv import changes_csv
from hexrig.reports.formats import FILE_TYPES, ComparisonFormat, JobFormat
from hexrig.reports.junit import junit_xml
from hexrig.reports.summary import summary_markdown
from hexrig.reports.upgrade import upgrade_html
from hexrig.result import Result
from hexrig_service.api.auth import TheService, needs
from hexrig_service.api.downloads import attachment
from hexrig_service.api.routes.results import SelectorText
from hexrig_service.compare import comparisons, gates
from hexrig_service.faults import fault_view, register
from hexrig_service.queue import job_view, jobs
from hexrig_service.results import results
from hexrig_service.store.database import as_datetime

router = APIRouter(dependencies=needs(Scope.READ), tags=["reports"])


class JobReport(Record):
    """A job's report as JSON: the job, its results and the gate's answer."""

    job: Job
    results: list[Result]
    reruns: list[Result]
    """The runs that were to confirm new failures."""
    gate: Gate


@router.get("/jobs/{job_id}/gate")
def get_job_gate(service: TheService, job_id: str) -> Gate:
    """Tells whether a job passes. `exit_status` is that of `hexrig run`, and is 3 until the job has ended."""
    with service.database.read() as tx:
        return gates.of_job(tx, service.artifacts, jobs.find(tx, job_id)).gate


@router.get("/jobs/{job_id}/report", response_class=Response)
def get_job_report(service: TheService, job_id: str, form: Annotated[JobFormat, Query(alias="format")]) -> Response:
    """Gives a job's report as a file: JSON, JUnit, CSV or Markdown."""
    with service.database.read() as tx:
        job = jobs.find(tx, job_id)
        gate, pairs, first_runs = gates.of_job(tx, service.artifacts, job)
        match form:
            case "json":
                reruns = list(results.by_ids(tx, first_runs).values())
                report = JobReport(
                    job=job_view.of(tx, job), results=results.of_job(tx, job.id), reruns=reruns, gate=gate
                )
                text = report.model_dump_json(indent=2) + "\n"
            case "junit":
                text = junit_xml(job.name or f"hexrig {job_id}", gate, comparisons.in_full(tx, pairs), first_runs)
            case "csv":
                text = changes_csv(comparisons.in_full(tx, pairs), has_base=gate.base is not None)
            case "markdown":
                # A request's own address may be loopback, or a proxy's inner one.
                address = service.settings.public_url
                text = summary_markdown(gate, address and f"{address.rstrip('/')}/ui/jobs/{job_id}")
    return _download(text, f"hexrig-{job_id}", form)


@router.get("/compare/gate")
def get_comparison_gate(
    service: TheService, base: SelectorText, candidate: SelectorText, fail_on_drift: bool = False
) -> Gate:
    """Tells whether the candidate passes against the base. `exit_status` is that of `hexrig compare`."""
    with service.database.read() as tx:
        return gates.of_selectors(tx, service.artifacts, base, candidate, fail_on_drift).gate


@router.get("/compare/report", response_class=Response)
def get_comparison_report(
    service: TheService,
    base: SelectorText,
    candidate: SelectorText,
    form: Annotated[ComparisonFormat, Query(alias="format")],
    fail_on_drift: bool = False,
) -> Response:
    """Gives a comparison's report as a file: JSON, CSV, Markdown or HTML, which is the upgrade report."""
    if form == "html":
        register.catch_up(service)
    with service.database.read() as tx:
        gate, pairs, _ = gates.of_selectors(tx, service.artifacts, base, candidate, fail_on_drift)
        match form:
            case "json":
                text = Page(items=comparisons.in_full(tx, pairs)).model_dump_json(indent=2) + "\n"
            case "csv":
                text = changes_csv(comparisons.in_full(tx, pairs), has_base=True)
            case "markdown":
                text = summary_markdown(gate)
            case "html":
                text = upgrade_html(gate, as_datetime(tx.now), fault_view.changes_in(tx, pairs))
    return _download(text, "hexrig-comparison", form)


def _download(text: str, stem: str, form: str) -> Response:
    kind = FILE_TYPES[form]
    return Response(text, media_type=kind.media_type, headers=attachment(f"{stem}.{kind.suffix}"))
