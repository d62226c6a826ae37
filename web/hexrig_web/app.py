"""Builds the application that serves the API together with the dashboard."""

from fastapi import FastAPI

from hexrig.errors import NotFoundError
from hexrig_service.api.app import create_api
from hexrig_service.api.auth import SIGN_IN_PATH
from hexrig_service.results.pass_rates import PassRates
from hexrig_service.service import Service
from hexrig_web import assets
from hexrig_web.pages import compare, failures, faults, jobs, lab, matrix, new_job, overview, result, schedules, sign_in
from hexrig_web.routing import public_router

_unknown = public_router()
ROUTERS = (
    assets.router,
    sign_in.router,
    overview.router,
    matrix.router,
    compare.router,
    failures.router,
    failures.actions,
    faults.router,
    faults.actions,
    result.router,
    result.files,
    result.actions,
    # Before the jobs' pages, one of which would take `new` for an id.
    new_job.router,
    new_job.actions,
    jobs.router,
    jobs.actions,
    jobs.admin_actions,
    lab.router,
    lab.actions,
    schedules.router,
    schedules.actions,
    schedules.admin_actions,
    _unknown,
)


@_unknown.get("/ui/{rest:path}")
def unknown_page() -> None:
    """Answers 404 for any other address under /ui/, as a page for a browser."""
    raise NotFoundError("there is no such page")


def create_app(service: Service) -> FastAPI:
    """Builds the API, and adds the dashboard's routes, which stay out of the OpenAPI document."""
    app = create_api(service, open_paths=(SIGN_IN_PATH, *assets.ASSETS))
    app.state.pass_rates = PassRates()
    for router in ROUTERS:
        app.include_router(router, include_in_schema=False)
    return app
