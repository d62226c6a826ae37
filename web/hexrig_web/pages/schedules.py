"""The pages of schedules, their sweeps, and where their news is sent."""

from typing import Annotated, Literal

from fastapi import Form, Response
from pydantic import BaseModel, ValidationError

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.schedule import ALL_SDKS, Name, ScheduleRequest
from hexrig_service.api.paging import Id
from hexrig_service.nightly import deliveries, schedules, sweep_view, sweeps, webhooks
from hexrig_web.complaints import complaint
from hexrig_web.rendering import Page, ThePage, see
from hexrig_web.routing import private_router
from hexrig_web.views.job_form import USUAL_CELLS, offered
from hexrig_web.views.schedule_form import ScheduleForm

PATH = "/ui/schedules"
RECENT_SWEEPS = 20

router = private_router()
actions = private_router(Scope.SUBMIT)
admin_actions = private_router(Scope.ADMIN)


class _Named(BaseModel):
    name: Name


TheForm = Annotated[ScheduleForm, Form()]


@router.get(PATH)
def schedules_page(page: ThePage) -> Response:
    """Shows the schedules, the recent sweeps and the webhooks."""
    with page.service.database.read() as tx:
        found = {"schedules": schedules.listed(tx), "sweeps": sweeps.newest(tx, limit=RECENT_SWEEPS)}
        return page.render("schedules.html", 200, webhooks=webhooks.listed(tx), **found)


@router.get("/ui/sweeps/{sweep_id}")
def sweep_page(page: ThePage, sweep_id: Id) -> Response:
    """Shows a sweep with its news and its deliveries."""
    with page.service.database.read() as tx:
        sweep = sweep_view.of(tx, sweeps.view(tx, sweep_id))
        return page.render("sweep.html", sweep=sweep, deliveries=deliveries.newest(tx, sweep=sweep_id))


def _form_page(
    page: Page, form: ScheduleForm, earlier: ScheduleRequest | None = None, error: str | None = None
) -> Response:
    choices = offered(page.service)
    choices["sdks"].insert(0, ALL_SDKS)
    values = {"typed": form, "offered": choices, "earlier": earlier, "error": error}
    return page.render("schedule_form.html", 422 if error else 200, **values)


@router.get(f"{PATH}/new")
def new_schedule_page(page: ThePage) -> Response:
    """Shows the form for a new schedule, to an admin."""
    page.viewer.require(Scope.ADMIN)
    return _form_page(page, ScheduleForm(name="nightly", cron="0 2 * * *", cases="suite:nightly", **USUAL_CELLS))


@admin_actions.post(f"{PATH}/new")
def add_schedule(page: ThePage, form: TheForm) -> Response:
    """Adds the schedule, or shows the form again with what is wrong. It never replaces one."""
    try:
        name, request = _Named(name=form.name).name, form.request()
        with page.service.database.write() as tx:
            if any(each.name == name for each in schedules.listed(tx)):
                raise InputError(f"there is a schedule {name} already; edit that, or choose another name", "name")
            schedules.put(page.service, tx, name, request)
    except (InputError, ValidationError) as error:
        return _form_page(page, form, error=complaint(error))
    return see(PATH)


def _definition(page: Page, name: str) -> ScheduleRequest:
    with page.service.database.read() as tx:
        return schedules.view(tx, name).definition


@router.get(f"{PATH}/edit")
def edit_schedule_page(page: ThePage, name: Name = "nightly") -> Response:
    """Shows the form with a schedule's definition, to an admin."""
    page.viewer.require(Scope.ADMIN)
    definition = _definition(page, name)
    return _form_page(page, ScheduleForm.of(name, definition), definition)


@admin_actions.post(f"{PATH}/edit")
def edit_schedule(page: ThePage, name: Name, form: TheForm) -> Response:
    """Changes a schedule, which keeps its memory, or shows the form again with what is wrong."""
    earlier = _definition(page, name)
    try:
        request = form.request(earlier)
        with page.service.database.write() as tx:
            schedules.put(page.service, tx, name, request)
    except (InputError, ValidationError) as error:
        return _form_page(page, form.model_copy(update={"name": name}), earlier, complaint(error))
    return see(PATH)


@actions.post(f"{PATH}/{{name}}/run")
def run_schedule(page: ThePage, name: Name) -> Response:
    """Starts a sweep now, and goes to its page."""
    with page.service.database.write() as tx:
        sweep = schedules.run_now(page.service, tx, name)
    return see(f"/ui/sweeps/{sweep.id}")


@admin_actions.post(f"{PATH}/{{name}}/{{action}}")
def change_schedule(page: ThePage, name: Name, action: Literal["pause", "resume", "remove"]) -> Response:
    """Pauses, resumes or removes a schedule, and goes back to the list."""
    with page.service.database.write() as tx:
        if action == "remove":
            schedules.remove(tx, name)
        else:
            schedules.set_paused(tx, name, action == "pause")
    return see(PATH)


@actions.post("/ui/sweeps/{sweep_id}/cancel")
def cancel_sweep(page: ThePage, sweep_id: Id) -> Response:
    """Cancels a sweep, and goes back to its page."""
    with page.service.database.write() as tx:
        sweeps.cancel(tx, sweep_id)
    return see(f"/ui/sweeps/{sweep_id}")
