"""Routes for triage."""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from hexrig.access import Scope
from hexrig.errors import NotFoundError
from hexrig.findings import Triage, TriageRequest
from hexrig.job import Page
from hexrig.triage.plot import sqnr_svg
from hexrig_service import triage
from hexrig_service.api.auth import TheCaller, TheService, needs
from hexrig_service.api.downloads import attachment, zip_response
from hexrig_service.api.paging import Cursor, Id, Limit, page
from hexrig_service.results import results

router = APIRouter(tags=["triage"])


@router.post("/results/{result_id}/triage", status_code=HTTPStatus.ACCEPTED, dependencies=needs(Scope.SUBMIT))
def start_triage(
    service: TheService, caller: TheCaller, result_id: Id, response: Response, body: TriageRequest | None = None
) -> Triage:
    """Starts a failing result's triage, or gives the one that it has.

    The caller brings no code, so the scope `submit` will do.
    """
    with service.database.write() as tx:
        started = triage.read(tx, triage.start_in(tx, service, result_id, body or TriageRequest(), caller.name))
    response.headers["Location"] = f"/triages/{started.id}"
    return started


@router.get("/results/{result_id}/triage", dependencies=needs(Scope.READ))
def get_result_triage(service: TheService, result_id: Id) -> Triage:
    """Gives a result's newest triage."""
    with service.database.read() as tx:
        if found := triage.of_result(tx, results.by_id(tx, result_id).id):
            return found
    raise NotFoundError(f"the result {result_id} has no triage")


@router.get("/triages", dependencies=needs(Scope.READ))
def list_triages(service: TheService, request: Request, cursor: Cursor = 0, limit: Limit = 20) -> Page[Triage]:
    """Lists the triages, newest first."""
    with service.database.read() as tx:
        found = triage.newest(tx, limit + 1, cursor)
    return page(request, found[:limit], cursor + limit if len(found) > limit else None)


@router.get("/triages/{triage_id}", dependencies=needs(Scope.READ))
def get_triage(service: TheService, triage_id: Id) -> Triage:
    """Gives a triage with all that it has found so far."""
    with service.database.read() as tx:
        return triage.read(tx, triage_id)


@router.get("/triages/{triage_id}/sqnr.svg", response_class=Response, dependencies=needs(Scope.READ))
def get_plot(service: TheService, triage_id: Id) -> Response:
    """Gives a triage's plot of SQNR node by node, as SVG."""
    found = get_triage(service, triage_id)
    if found.location is None:
        raise NotFoundError(
            f"the triage {triage_id} has no SQNR by node. {found.location_note or 'It is not there yet.'}"
        )
    return Response(sqnr_svg(found.location), media_type="image/svg+xml")


@router.get("/triages/{triage_id}/case.py", response_class=Response, dependencies=needs(Scope.READ))
def get_reduced_case(service: TheService, triage_id: Id) -> Response:
    """Gives a triage's reduced case as a case file."""
    found = get_triage(service, triage_id)
    if found.reduced is None:
        raise NotFoundError(
            f"the triage {triage_id} has no reduced case. {found.reduced_note or 'It is not there yet.'}"
        )
    return Response(found.reduced.source, media_type="text/plain", headers=attachment(f"reduced_{found.result}.py"))


@router.get("/results/{result_id}/repro.zip", response_class=Response, dependencies=needs(Scope.READ))
def get_repro(service: TheService, result_id: Id) -> Response:
    """Gives a result's repro as a zip archive.

    It holds a script that needs only torch and ExecuTorch, the case, its evidence, and a bug report that is ready to
    file.
    """
    return zip_response(triage.repro_archive(service, result_id), f"repro-{result_id}.zip")


@router.post("/triages/{triage_id}/cancel", dependencies=needs(Scope.SUBMIT))
def cancel_triage(service: TheService, triage_id: Id) -> Triage:
    """Stops a triage. What it has found is kept."""
    with service.database.write() as tx:
        triage.cancel(tx, triage_id)
        return triage.read(tx, triage_id)
