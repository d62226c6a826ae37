"""The pages of the register of faults, and of hunts."""

from typing import Annotated

from fastapi import Form, Query, Response
from pydantic import BaseModel, ValidationError

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.fault import FaultFilter
from hexrig.findings import TriageRequest
from hexrig.hunt import HuntRequest
from hexrig.inputs.search import Search
from hexrig.reports.fault_report import OWNERS, op_names
from hexrig.values.sdks import version_order
from hexrig_service.api.auth import TheCaller
from hexrig_service.api.paging import Id
from hexrig_service.faults import fault_view, hunts, register
from hexrig_service.queue import jobs
from hexrig_web.complaints import complaint
from hexrig_web.matrix.cell_query import Typed
from hexrig_web.rendering import Page, ThePage, see
from hexrig_web.routing import private_router
from hexrig_web.views.job_form import USUAL_CELLS, checked, offered

PATH = "/ui/faults"
RECENT_HUNTS = 10
MINUTE_S = 60

router = private_router()
actions = private_router(Scope.SUBMIT)


class HuntForm(BaseModel):
    """The fields of the form for a new hunt, as they were typed."""

    minutes: str = ""
    seed: str = "0"
    sdks: list[str] = []
    socs: list[str] = []
    precisions: list[str] = []
    build: str = ""
    run_on: str = "emulator"

    def request(self) -> HuntRequest:
        """Turns the form into a request, or raises what is wrong with it."""
        try:
            budget_s = MINUTE_S * float(self.minutes)
        except ValueError as error:
            raise InputError("must be a number", "minutes") from error
        fields = checked(self.model_dump(include={"seed", "sdks", "socs", "precisions", "run_on"}))
        return HuntRequest.model_validate(
            fields | {"budget_s": budget_s, "builds": [self.build] if self.build else None}
        )


@router.get(PATH)
def faults_page(
    page: ThePage, sdk: str = "", owner: str = "", new: bool = False, q: Annotated[Typed, Query()] = ""
) -> Response:
    """Shows the faults by owner, with silent wrong answers first, and the latest hunts."""
    try:
        which = FaultFilter.model_validate({"sdk": sdk or None, "owner": owner or None, "new": new})
    except ValidationError as error:
        raise InputError(complaint(error)) from error
    register.catch_up(page.service)
    with page.service.database.read() as tx:
        everything, recent = fault_view.with_ids(tx, None), hunts.newest(tx, RECENT_HUNTS)
        kept = fault_view.among(tx, everything, which)
    search = Search(q)
    found = {each.id for each in everything if search.finds(each.summary, each.verdict, *each.ops, *each.cases)}
    shown = [fault for fault in kept if fault.id in found]
    return page.render(
        "faults.html",
        by_owner={each: own for each in OWNERS if (own := [fault for fault in shown if fault.owner == each])},
        total=len(everything),
        outside=len(found) - len(shown),
        q=q,
        sdks=sorted({each for fault in everything for each in fault.sdks}, key=version_order, reverse=True),
        which=which,
        hunts=recent,
        owners=OWNERS,
        op_names=op_names,
    )


@router.get(f"{PATH}/{{fault_id}}")
def fault_page(page: ThePage, fault_id: Id) -> Response:
    """Shows a fault with its owner, where it shows, and its smallest case."""
    register.catch_up(page.service)
    with page.service.database.read() as tx:
        return page.render("fault.html", fault=fault_view.read(tx, fault_id), owners=OWNERS, op_names=op_names)


@actions.post("/ui/jobs/{job_id}/triage")
def triage_job(page: ThePage, caller: TheCaller, job_id: str) -> Response:
    """Starts a brief triage for each of a job's faults that has none, and goes to the register."""
    with page.service.database.read() as tx:
        job = jobs.find(tx, job_id)
    fault_view.triage_causes(page.service, job.id, TriageRequest(brief=True), caller.name)
    return see(PATH)


def _form_page(page: Page, form: HuntForm, error: str | None = None) -> Response:
    return page.render("new_hunt.html", 422 if error else 200, typed=form, offered=offered(page.service), error=error)


@router.get("/ui/hunts/new")
def new_hunt_page(page: ThePage) -> Response:
    """Shows the form for a new hunt."""
    page.viewer.require(Scope.SUBMIT)
    return _form_page(page, HuntForm(minutes="10", **USUAL_CELLS))


@actions.post("/ui/hunts/new")
def start_hunt(page: ThePage, caller: TheCaller, form: Annotated[HuntForm, Form()]) -> Response:
    """Starts the hunt and goes to it, or shows the form again with what is wrong."""
    try:
        with page.service.database.write() as tx:
            started = hunts.start(tx, page.service, form.request(), caller.name)
    except (InputError, ValidationError) as error:
        return _form_page(page, form, complaint(error))
    return see(f"/ui/hunts/{started}")


@router.get("/ui/hunts/{hunt_id}")
def hunt_page(page: ThePage, hunt_id: Id) -> Response:
    """Shows a hunt with what it has found so far."""
    register.catch_up(page.service)
    with page.service.database.read() as tx:
        return page.render("hunt.html", hunt=hunts.read(tx, hunt_id), op_names=op_names)


@actions.post("/ui/hunts/{hunt_id}/cancel")
def cancel_hunt(page: ThePage, hunt_id: Id) -> Response:
    """Cancels a hunt, and goes back to its page."""
    with page.service.database.write() as tx:
        hunts.cancel(tx, hunt_id)
    return see(f"/ui/hunts/{hunt_id}")
