"""Routes for schedules, sweeps and webhooks."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from hexrig.access import Scope
from hexrig.job import Page
from hexrig.schedule import Name, Schedule, ScheduleRequest
from hexrig.sweep import Sweep
from hexrig.webhook import Delivery, Webhook, WebhookRequest
from hexrig_service.api.auth import TheService, needs
from hexrig_service.api.paging import MAX_ID, Cursor, Id, Limit, page
from hexrig_service.nightly import deliveries, schedules, sending, sweep_view, sweeps, webhooks

router = APIRouter(dependencies=needs(Scope.READ), tags=["nightly"])
ADMIN, SUBMIT = needs(Scope.ADMIN), needs(Scope.SUBMIT)


@router.get("/schedules")
def list_schedules(service: TheService) -> Page[Schedule]:
    """Lists the schedules, with their next times and their last sweeps' news."""
    with service.database.read() as tx:
        return Page(items=schedules.listed(tx))


@router.get("/schedules/{name}")
def get_schedule(service: TheService, name: Name) -> Schedule:
    """Gives a schedule, with its next times and its last sweep's news."""
    with service.database.read() as tx:
        return schedules.view(tx, name)


@router.put("/schedules/{name}", dependencies=ADMIN)
def put_schedule(service: TheService, name: Name, definition: ScheduleRequest) -> Schedule:
    """Adds a schedule, or replaces its definition. What it has told before is not told again."""
    with service.database.write() as tx:
        return schedules.put(service, tx, name, definition)


@router.delete("/schedules/{name}", status_code=HTTPStatus.NO_CONTENT, dependencies=ADMIN)
def remove_schedule(service: TheService, name: Name) -> None:
    """Removes a schedule, and cancels its running sweep. Its sweeps and their results are kept."""
    with service.database.write() as tx:
        schedules.remove(tx, name)


@router.post("/schedules/{name}/pause", dependencies=ADMIN)
def pause_schedule(service: TheService, name: Name) -> Schedule:
    """Stops a schedule from starting sweeps. One that is running goes on."""
    with service.database.write() as tx:
        return schedules.set_paused(tx, name, True)


@router.post("/schedules/{name}/resume", dependencies=ADMIN)
def resume_schedule(service: TheService, name: Name) -> Schedule:
    """Lets a paused schedule start sweeps again. The times that it missed are not made up for."""
    with service.database.write() as tx:
        return schedules.set_paused(tx, name, False)


@router.post("/schedules/{name}/run", status_code=HTTPStatus.ACCEPTED, dependencies=SUBMIT)
def run_schedule(service: TheService, name: Name, response: Response) -> Sweep:
    """Starts a sweep now, also of a paused schedule. The schedule's next time stays as it is."""
    with service.database.write() as tx:
        sweep = schedules.run_now(service, tx, name)
    response.headers["Location"] = f"/sweeps/{sweep.id}"
    return sweep


@router.get("/sweeps")
def list_sweeps(
    service: TheService, request: Request, schedule: Name | None = None, cursor: Cursor = 0, limit: Limit = 50
) -> Page[Sweep]:
    """Lists the sweeps of one schedule or of all, newest first."""
    with service.database.read() as tx:
        found = [sweep_view.of(tx, each) for each in sweeps.newest(tx, schedule, limit + 1, cursor)]
    return page(request, found[:limit], cursor + limit if len(found) > limit else None)


@router.get("/sweeps/{sweep_id}")
def get_sweep(service: TheService, sweep_id: Id) -> Sweep:
    """Gives a sweep with its jobs and, once it has ended, its news."""
    with service.database.read() as tx:
        return sweep_view.of(tx, sweeps.view(tx, sweep_id))


@router.post("/sweeps/{sweep_id}/cancel", dependencies=SUBMIT)
def cancel_sweep(service: TheService, sweep_id: Id) -> Sweep:
    """Cancels a sweep and its jobs. It tells no news."""
    with service.database.write() as tx:
        return sweeps.cancel(tx, sweep_id)


@router.get("/webhooks")
def list_webhooks(service: TheService) -> Page[Webhook]:
    """Lists the webhooks, without their secrets and with only the hosts of their addresses."""
    with service.database.read() as tx:
        return Page(items=webhooks.listed(tx))


@router.put("/webhooks/{name}", dependencies=ADMIN)
def put_webhook(service: TheService, name: Name, request: WebhookRequest) -> Webhook:
    """Adds a webhook, or replaces it. If it has no secret, one is made, which is in this answer only."""
    with service.database.write() as tx:
        for schedule in request.schedules:
            schedules.view(tx, schedule)
        return webhooks.put(tx, name, request)


@router.delete("/webhooks/{name}", status_code=HTTPStatus.NO_CONTENT, dependencies=ADMIN)
def remove_webhook(service: TheService, name: Name) -> None:
    """Removes a webhook. Its pending deliveries fail."""
    with service.database.write() as tx:
        webhooks.remove(tx, name)


@router.post("/webhooks/{name}/test", dependencies=ADMIN)
def send_test_delivery(service: TheService, name: Name) -> Delivery:
    """Sends a test event to a webhook, once, and answers with what came of it."""
    return sending.send_test(service, name)


@router.get("/deliveries")
def list_deliveries(
    service: TheService,
    request: Request,
    webhook: Name | None = None,
    sweep: Annotated[int | None, Query(ge=0, le=MAX_ID)] = None,
    cursor: Cursor = 0,
    limit: Limit = 50,
) -> Page[Delivery]:
    """Lists the deliveries of one webhook, of one sweep or of all, newest first."""
    with service.database.read() as tx:
        found = deliveries.newest(tx, webhook, sweep, limit + 1, cursor)
    return page(request, found[:limit], cursor + limit if len(found) > limit else None)
