"""Routes for those who run the service: readiness, metrics and the audit log."""

from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hexrig.access import Scope
from hexrig.audit import AuditEntry
from hexrig.job import Page
from hexrig_service.access import audit
from hexrig_service.api.auth import TheService, needs
from hexrig_service.api.paging import Cursor, Limit, page

router = APIRouter(dependencies=needs(Scope.READ), tags=["operating"])


@router.get("/readyz")
def check_readiness(service: TheService) -> dict[str, str]:
    """Checks that the database and the broker answer, and that the artifacts' disk has room.

    If not, it answers 503 with the reasons.
    """
    if problems := service.problems():
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "; ".join(problems))
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def get_metrics(request: Request) -> Response:
    """Gives the service's metrics in Prometheus's text format."""
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/audit-log", dependencies=needs(Scope.ADMIN))
def list_audit_log(service: TheService, request: Request, cursor: Cursor = 0, limit: Limit = 100) -> Page[AuditEntry]:
    """Lists who changed the lab, or tried to, newest first."""
    with service.database.read() as tx:
        found = audit.newest(tx, limit + 1, cursor)
    return page(request, found[:limit], found[limit - 1].id if len(found) > limit else None)
