"""The form that submits a job."""

from typing import Annotated

from fastapi import Form, Query, Response, UploadFile
from fastapi.responses import JSONResponse
from pydantic import Field, ValidationError

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.inputs.recipe_options import as_typed
from hexrig.job import JobRequest
from hexrig.recipe import Recipe
from hexrig.values.counts import counted
from hexrig_service.access.tokens import ForbiddenError
from hexrig_service.api.auth import TheCaller
from hexrig_service.submit import submission
from hexrig_web.complaints import complaint
from hexrig_web.rendering import HEADERS, Page, ThePage, see, sentence
from hexrig_web.routing import Once, private_router
from hexrig_web.views.cell import Cell
from hexrig_web.views.job_form import USUAL_CELLS, CellsForm, checked, offered
from hexrig_web.views.own_case import MAX_FILE_BYTES, OwnCase

PATH = "/ui/jobs/new"

router = private_router()
actions = private_router(Scope.SUBMIT)


class JobForm(CellsForm, OwnCase):
    """The fields of the form for a new job, as they were typed."""

    name: str = ""
    labels: str = ""
    baseline: str = ""
    fresh: bool = False
    like: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """The result whose case is being edited."""

    @classmethod
    def of(cls, cell: Cell) -> "JobForm":
        """Fills the form in to run a result's cell again, with its case open to be edited."""
        result = cell.result
        own = {"cases": result.case} if cell.is_built_in else OwnCase.of_case(cell.case).model_dump()
        options = " ".join(as_typed(Recipe(precision=result.precision, **result.options)))
        targets = {"socs": [result.soc], "sdks": [result.sdk], "build": result.build, "run_on": result.run_on}
        return cls(like=result.id, precisions=[result.precision], options=options, **targets, **own)

    def request(self, page: Page) -> JobRequest:
        """Turns the form into a job's request, or raises what is wrong with it."""
        labels = [line.partition("=") for line in self.labels.splitlines() if line.strip()]
        if bad := [key for key, equals, _ in labels if not equals]:
            raise InputError(f"{bad[0]!r} is not KEY=VALUE", "labels")
        fields = {
            "name": self.name.strip() or None,
            "labels": {key.strip(): value.strip() for key, _, value in labels},
            "baseline": self.baseline.strip() or None,
            "fresh": self.fresh,
        }
        own = self.entries(_cell(page, self.like).case if self.like else None)
        return JobRequest.model_validate(checked(self.job_fields(*own)) | fields)


TheForm = Annotated[JobForm, Form()]


def _cell(page: Page, result_id: int) -> Cell:
    with page.service.database.read() as tx:
        return Cell.load(tx, page.service.artifacts, result_id)


def _form_page(page: Page, form: JobForm, error: str | None = None, status: int = 200) -> Response:
    return page.render("new_job.html", status, typed=form, offered=offered(page.service), error=error)


@router.get(PATH)
def new_job_page(page: ThePage, cases: str = "", like: Annotated[int, Query(ge=0, lt=2**31)] = 0) -> Response:
    """Shows the form for a new job, to a viewer who may submit one. `like` fills it in from a result."""
    page.viewer.require(Scope.SUBMIT)
    return _form_page(page, JobForm.of(_cell(page, like)) if like else JobForm(cases=cases, **USUAL_CELLS))


@actions.post("/ui/previews/job")
def preview_job(page: ThePage, caller: TheCaller, form: TheForm) -> Response:
    """Says how many cells the form's job would have, or what is wrong with it."""
    try:
        count = submission.count(page.service, form.request(page), caller)
    except (InputError, ValidationError) as error:
        return sentence(complaint(error))
    except ForbiddenError as error:
        return sentence(str(error))
    return sentence(f"{counted(count.cells, 'cell')} of {counted(count.cases, 'case')}")


@actions.post("/ui/previews/case-file")
def read_case_file(file: UploadFile) -> Response:
    """Gives the fields for a file that was chosen, so that the form shows its text as the service reads it."""
    try:
        fields = OwnCase.of_file(file.filename or "", file.file.read(MAX_FILE_BYTES + 1)).model_dump()
    except InputError as error:
        return JSONResponse({"error": str(error)}, headers=HEADERS)
    return JSONResponse({"fields": fields}, headers=HEADERS)


@actions.post(PATH)
def submit_job(page: ThePage, caller: TheCaller, once: Once, form: TheForm) -> Response:
    """Submits the job and goes to its page, or shows the form again with what is wrong."""
    try:
        job = submission.submit(page.service, form.request(page), caller, once)
    except (InputError, ValidationError) as error:
        return _form_page(page, form, complaint(error), 422)
    except ForbiddenError as error:
        return _form_page(page, form, str(error), 403)
    return see(f"/ui/jobs/{job.id}")
