"""Routes for the register of faults, and for hunts."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from hexrig.access import Scope
from hexrig.errors import NotFoundError
from hexrig.fault import FaultFilter, RegisteredFault
from hexrig.findings import Triage, TriageRequest
from hexrig.hunt import Hunt, HuntRequest
from hexrig.job import Page
from hexrig_service import triage
from hexrig_service.api.auth import TheCaller, TheService, needs
from hexrig_service.api.downloads import zip_response
from hexrig_service.api.paging import Cursor, Id, Limit, page
from hexrig_service.faults import fault_view, hunts, register
from hexrig_service.faults.fault_reports import reports_archive
from hexrig_service.queue import jobs
from hexrig_service.results import results

router = APIRouter(tags=["faults"])
Which = Annotated[FaultFilter, Query()]


@router.get("/faults", dependencies=needs(Scope.READ))
def list_faults(service: TheService, which: Which) -> Page[RegisteredFault]:
    """Lists the faults that stored results show, with silent wrong answers first."""
    register.catch_up(service)
    with service.database.read() as tx:
        return Page(items=fault_view.listed(tx, which))


@router.get("/faults/reports.zip", response_class=Response, dependencies=needs(Scope.READ))
def get_fault_reports(service: TheService, which: Which) -> Response:
    """Gives a zip archive with a repro for each of these faults, and a report that lists them."""
    return zip_response(reports_archive(service, list_faults(service, which).items), "faults.zip")


@router.get("/faults/{fault_id}", dependencies=needs(Scope.READ))
def get_fault(service: TheService, fault_id: Id) -> RegisteredFault:
    """Gives a fault."""
    register.catch_up(service)
    with service.database.read() as tx:
        return fault_view.read(tx, fault_id)


@router.get("/results/{result_id}/fault", dependencies=needs(Scope.READ))
def get_result_fault(service: TheService, result_id: Id) -> RegisteredFault:
    """Gives the fault that a result shows."""
    register.catch_up(service)
    with service.database.read() as tx:
        if found := fault_view.of_results(tx, [results.by_id(tx, result_id).id]):
            return found[result_id]
    raise NotFoundError(f"the result {result_id} shows no fault that is in the register")


@router.post("/jobs/{job_id}/triage", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.SUBMIT))
def triage_job(service: TheService, caller: TheCaller, job_id: str, body: TriageRequest | None = None) -> Page[Triage]:
    """Starts a triage for each of a job's faults that has none, and gives the triages of all."""
    with service.database.read() as tx:
        job = jobs.find(tx, job_id)
    started = fault_view.triage_causes(service, job.id, body or TriageRequest(), caller.name)
    with service.database.read() as tx:
        return Page(items=[triage.read(tx, each) for each in started])


@router.post("/hunts", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.SUBMIT))
def start_hunt(service: TheService, caller: TheCaller, body: HuntRequest, response: Response) -> Hunt:
    """Starts a hunt. Its cases are op cases, so the scope `submit` will do."""
    with service.database.write() as tx:
        started = hunts.read(tx, hunts.start(tx, service, body, caller.name))
    response.headers["Location"] = f"/hunts/{started.id}"
    return started


@router.get("/hunts", dependencies=needs(Scope.READ))
def list_hunts(service: TheService, request: Request, cursor: Cursor = 0, limit: Limit = 20) -> Page[Hunt]:
    """Lists the hunts, newest first."""
    with service.database.read() as tx:
        found = hunts.newest(tx, limit + 1, cursor)
    return page(request, found[:limit], cursor + limit if len(found) > limit else None)


@router.get("/hunts/{hunt_id}", dependencies=needs(Scope.READ))
def get_hunt(service: TheService, hunt_id: Id) -> Hunt:
    """Gives a hunt with what it has found so far."""
    register.catch_up(service)
    with service.database.read() as tx:
        return hunts.read(tx, hunt_id)


@router.post("/hunts/{hunt_id}/cancel", dependencies=needs(Scope.SUBMIT))
def cancel_hunt(service: TheService, hunt_id: Id) -> Hunt:
    """Stops a hunt. What it has filed is kept."""
    with service.database.write() as tx:
        hunts.cancel(tx, hunt_id)
        return hunts.read(tx, hunt_id)
