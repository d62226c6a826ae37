"""The form that submits a job."""

from typing import Annotated

from fastapi import Form, Response
from pydantic import ValidationError

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.job import JobRequest
from hexrig_service.api.auth import TheCaller
from hexrig_service.submit import submission
from hexrig_web.rendering import Page, ThePage, see
from hexrig_web.routing import complaint, private_router
from hexrig_web.views.job_form import USUAL_CELLS, CellsForm, offered

PATH = "/ui/jobs/new"

router = private_router()
actions = private_router(Scope.SUBMIT)


class JobForm(CellsForm):
    """The fields of the form for a new job, as they were typed."""

    name: str = ""
    labels: str = ""
    baseline: str = ""
    fresh: bool = False
    source: str = ""
    source_id: str = "my-case"

    def request(self) -> JobRequest:
        """Turns the form into a job's request, or raises what is wrong with it."""
        own = [{"id": self.source_id.strip(), "source": self.source}] if self.source.strip() else []
        labels = [line.partition("=") for line in self.labels.splitlines() if line.strip()]
        if bad := [key for key, equals, _ in labels if not equals]:
            raise InputError(f"{bad[0]!r} is not KEY=VALUE", "labels")
        fields = {
            "name": self.name.strip() or None,
            "labels": {key.strip(): value.strip() for key, _, value in labels},
            "baseline": self.baseline.strip() or None,
            "fresh": self.fresh,
        }
        return JobRequest.model_validate(self.job_fields(*own) | fields)


def _form_page(page: Page, form: JobForm, error: str | None = None) -> Response:
    return page.render("new_job.html", 422 if error else 200, typed=form, offered=offered(page.service), error=error)


@router.get(PATH)
def new_job_page(page: ThePage, cases: str = "suite:smoke") -> Response:
    """Shows the form for a new job, to a viewer who may submit one."""
    page.viewer.require(Scope.SUBMIT)
    return _form_page(page, JobForm(cases=cases, **USUAL_CELLS))


@actions.post(PATH)
def submit_job(page: ThePage, caller: TheCaller, form: Annotated[JobForm, Form()]) -> Response:
    """Submits the job and goes to its page, or shows the form again with what is wrong."""
    try:
        job = submission.submit(page.service, form.request(), caller)
    except (InputError, ValidationError) as error:
        return _form_page(page, form, complaint(error))
    return see(f"/ui/jobs/{job.id}")
