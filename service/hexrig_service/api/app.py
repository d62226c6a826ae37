"""Builds the FastAPI application from its routes and middleware."""

from collections.abc import Collection

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from hexrig import __version__
from hexrig_service.api.auditing import Auditing
from hexrig_service.api.auth import Authentication
from hexrig_service.api.bodies import BoundedBodies
from hexrig_service.api.problems import Problem, answer_errors_as_problems
from hexrig_service.api.rates import Guesses
from hexrig_service.api.routes import (
    devices,
    faults,
    jobs,
    known_issues,
    lab,
    nightly,
    operating,
    reports,
    results,
    triage,
    work,
)
from hexrig_service.api.timing import Timing
from hexrig_service.ops.metrics import Metrics
from hexrig_service.ops.turn_metrics import export_turns
from hexrig_service.queue import leases
from hexrig_service.service import Service

HEALTH_PATH = "/healthz"
ROUTES = (
    work,
    jobs,
    results,
    reports,
    known_issues,
    nightly,
    triage,
    faults,
    lab,
    devices,
    operating,
)


def create_api(service: Service, open_paths: Collection[str] = ()) -> FastAPI:
    """Builds the API without the dashboard, and renews the held leases, since the service may have been down.

    `open_paths` need no token.
    """
    with service.database.write() as tx:
        leases.grant_grace(tx, service.settings.lease_period_s)

    app = FastAPIOffline(
        title="hexrig",
        version=__version__,
        summary="What works on which SoC with which QNN SDK, and what did this change break?",
        redoc_url=None,
        responses={"4XX": {"model": Problem, "description": "An RFC 9457 problem document"}},
    )
    app.state.service = service
    app.state.guesses = Guesses()
    app.state.metrics = Metrics(service)
    export_turns(service.database, app.state.metrics.registry)
    # The last is the first to see a request.
    app.add_middleware(BoundedBodies)
    app.add_middleware(Auditing, service=service)
    app.add_middleware(Authentication, service=service, open_paths={HEALTH_PATH, *open_paths})
    app.add_middleware(Timing, requests=app.state.metrics.requests)
    answer_errors_as_problems(app)
    for routes in ROUTES:
        app.include_router(routes.router)

    @app.get(HEALTH_PATH, tags=["lab"])
    async def health() -> dict[str, str]:
        """Says that this process is up, and gives its version. It needs no token."""
        return {"status": "ok", "version": __version__}

    return app
