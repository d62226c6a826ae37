"""Routes for the gate's answer, and for reports: JSON, JUnit, CSV, Markdown and HTML."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from hexrig.access import Scope
from hexrig.gate import Gate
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
from hexrig_service.compare.streaming import InFull, json_object
from hexrig_service.faults import fault_view, register
from hexrig_service.queue import job_view, jobs
from hexrig_service.results import results
from hexrig_service.store.database import Transaction, as_datetime

router = APIRouter(dependencies=needs(Scope.READ), tags=["reports"])


PIECE_CHARS = 2**18


@router.get("/jobs/{job_id}/gate")
def get_job_gate(service: TheService, job_id: str) -> Gate:
    """Tells whether a job passes. `exit_status` is that of `hexrig run`, and is 3 until the job has ended."""
    with service.database.read() as tx:
        return gates.of_job(tx, service.artifacts, jobs.find(tx, job_id)).gate


@router.get("/jobs/{job_id}/report", response_class=Response)
def get_job_report(service: TheService, job_id: str, form: Annotated[JobFormat, Query(alias="format")]) -> Response:
    """Gives a job's report as a file: JSON, JUnit, CSV or Markdown. It is sent as it is written."""
    with service.database.read() as tx:
        row = jobs.find(tx, job_id)
        job, (gate, pairs, first_runs) = job_view.of(tx, row), gates.of_job(tx, service.artifacts, row)
        own_ids = results.ids_of_job(tx, row.id) if form == "json" else []
    changes = InFull(service.database, pairs, comparisons.in_full)
    pieces: Iterable[str]
    match form:
        case "json":
            own, reruns = (InFull(service.database, ids, _results) for ids in (own_ids, sorted(first_runs)))
            pieces = json_object(job=job, results=own, reruns=reruns, gate=gate)
        case "junit":
            pieces = junit_xml(job.name or f"hexrig {job_id}", gate, pairs, changes, first_runs)
        case "csv":
            pieces = changes_csv(changes, has_base=gate.base is not None)
        case "markdown":
            # A request's own address may be loopback, or a proxy's inner one.
            address = service.settings.public_url
            pieces = [summary_markdown(gate, address and f"{address.rstrip('/')}/ui/jobs/{job_id}")]
    return _download(pieces, f"hexrig-{job_id}", form)


def _results(tx: Transaction, ids: Sequence[int]) -> Iterable[Result]:
    return results.by_ids(tx, ids).values()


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
        changes = InFull(service.database, pairs, comparisons.in_full)
        pieces: Iterable[str]
        match form:
            case "json":
                pieces = json_object(items=changes, next=None)
            case "csv":
                pieces = changes_csv(changes, has_base=True)
            case "markdown":
                pieces = [summary_markdown(gate)]
            case "html":
                pieces = [upgrade_html(gate, as_datetime(tx.now), fault_view.changes_in(tx, pairs))]
    return _download(pieces, "hexrig-comparison", form)


def _download(pieces: Iterable[str], stem: str, form: str) -> Response:
    kind = FILE_TYPES[form]
    return StreamingResponse(_joined(pieces), media_type=kind.media_type, headers=attachment(f"{stem}.{kind.suffix}"))


def _joined(pieces: Iterable[str]) -> Iterator[str]:
    """Joins small pieces, since each that is sent takes a turn in the thread pool."""
    text = io.StringIO()
    for piece in pieces:
        text.write(piece)
        if text.tell() > PIECE_CHARS:
            yield text.getvalue()
            text = io.StringIO()
    yield text.getvalue()
