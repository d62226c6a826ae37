"""The form that adds or edits a schedule."""

from typing import Any

from hexrig.cell import RunOn
from hexrig.inputs.recipe_options import typed_pair
from hexrig.job import DEFAULT_PRECISIONS, FIELDS_FOR_PHONES
from hexrig.schedule import ScheduleRequest
from hexrig_web.views.job_form import CellsForm, checked

OWN_FIELDS = {"cron", "timezone", "triage", "on_new_toolchain", "also_on_emulator"}


class ScheduleForm(CellsForm):
    """The fields of the form, as they were typed."""

    name: str = ""
    cron: str = ""
    timezone: str = "UTC"
    triage: bool = False
    on_new_toolchain: bool = False
    also_on_emulator: bool = False
    hunt_s: str = ""

    @classmethod
    def of(cls, name: str, definition: ScheduleRequest) -> "ScheduleForm":
        """Fills the form in from a schedule."""
        job = definition.job
        return cls(
            name=name,
            **definition.model_dump(include=OWN_FIELDS),
            hunt_s=f"{definition.hunt_s:g}" if definition.hunt_s else "",
            cases="\n".join(entry for entry in job.cases if isinstance(entry, str)),
            precisions=list(job.precisions or (() if job.recipes else DEFAULT_PRECISIONS)),
            options=" ".join(typed_pair(option, value) for option, values in job.options.items() for value in values),
            socs=job.socs,
            sdks=job.sdks,
            build=(job.builds or [""])[0],
            run_on=job.run_on,
        )

    def request(self, earlier: ScheduleRequest | None = None) -> ScheduleRequest:
        """Turns the form into a schedule's definition, or raises what is wrong with it."""
        job = self._edited(earlier) if earlier else self.job_fields()
        own = self.model_dump(include=OWN_FIELDS) | {"hunt_s": self.hunt_s.strip() or None}
        return ScheduleRequest.model_validate(own | {"job": checked(job)})

    def _edited(self, earlier: ScheduleRequest) -> dict[str, Any]:
        """Gives the earlier job with only those fields changed that were changed here, as the form lacks many."""
        defined = [entry for entry in earlier.job.cases if not isinstance(entry, str)]
        before, after = (form.job_fields(*defined) for form in (self.of(self.name, earlier), self))
        changed = {name: value for name, value in after.items() if not _is_same(value, before[name])}
        dropped = () if self.run_on == RunOn.DEVICE else FIELDS_FOR_PHONES
        return {name: value for name, value in earlier.job if name not in dropped} | changed


def _is_same(typed: object, before: object) -> bool:
    """Tells whether a field is unchanged. A browser sends ticked boxes in the page's order."""
    if isinstance(typed, list) and isinstance(before, list):
        return sorted(map(repr, typed)) == sorted(map(repr, before))
    return typed == before
