"""The pages of schedules, their sweeps, and where their news is sent."""

from typing import Annotated, Literal

from fastapi import Form, Response
from pydantic import TypeAdapter, ValidationError

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.schedule import ALL_SDKS, Name, ScheduleRequest
from hexrig_service.api.paging import Id
from hexrig_service.nightly import deliveries, schedules, sweeps, webhooks
from hexrig_web.rendering import Page, ThePage, see
from hexrig_web.routing import complaint, private_router
from hexrig_web.views.job_form import USUAL_CELLS, CellsForm, offered

PATH = "/ui/schedules"
RECENT_SWEEPS = 20

router = private_router()
actions = private_router(Scope.SUBMIT)
admin_actions = private_router(Scope.ADMIN)


class ScheduleForm(CellsForm):
    """The fields of the form for a new schedule, as they were typed."""

    name: str = ""
    cron: str = ""
    timezone: str = "UTC"
    triage: bool = False
    on_new_toolchain: bool = False
    hunt_s: str = ""

    def request(self) -> ScheduleRequest:
        """Turns the form into a schedule's definition, or raises what is wrong with it."""
        fields = self.model_dump(include={"cron", "timezone", "triage", "on_new_toolchain"})
        return ScheduleRequest.model_validate(
            fields | {"job": self.job_fields(), "hunt_s": self.hunt_s.strip() or None}
        )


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
        sweep = sweeps.view(tx, sweep_id)
        return page.render("sweep.html", sweep=sweep, deliveries=deliveries.newest(tx, sweep=sweep_id))


def _form_page(page: Page, form: ScheduleForm, error: str | None = None) -> Response:
    choices = offered(page.service)
    choices["sdks"].insert(0, ALL_SDKS)
    return page.render("new_schedule.html", 422 if error else 200, typed=form, offered=choices, error=error)


@router.get(f"{PATH}/new")
def new_schedule_page(page: ThePage) -> Response:
    """Shows the form for a new schedule, to an admin."""
    page.viewer.require(Scope.ADMIN)
    return _form_page(page, ScheduleForm(name="nightly", cron="0 2 * * *", cases="suite:nightly", **USUAL_CELLS))


@admin_actions.post(f"{PATH}/new")
def add_schedule(page: ThePage, form: Annotated[ScheduleForm, Form()]) -> Response:
    """Adds the schedule, or shows the form again with what is wrong. It never replaces one."""
    try:
        name, request = _name(form.name), form.request()
        with page.service.database.write() as tx:
            if any(each.name == name for each in schedules.listed(tx)):
                raise InputError(f"there is a schedule {name} already; remove it first, or choose another", "name")
            schedules.put(page.service, tx, name, request)
    except (InputError, ValidationError) as error:
        return _form_page(page, form, complaint(error))
    return see(PATH)


def _name(text: str) -> str:
    try:
        return TypeAdapter[str](Name).validate_python(text)
    except ValidationError as error:
        raise InputError("use up to 60 letters, digits, dots, dashes and underscores", "name") from error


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
