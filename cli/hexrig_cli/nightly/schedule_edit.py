"""Turns what was typed, and the schedule as it is, into its new definition."""

from dataclasses import dataclass
from typing import Any

from hexrig.cell import RunOn
from hexrig.errors import InputError
from hexrig.job import FIELDS_FOR_PHONES
from hexrig.record import reading_answers
from hexrig.schedule import ScheduleRequest
from hexrig_cli.embedded.connection import connect
from hexrig_cli.jobs.case_arguments import CaseArguments, case_arguments
from hexrig_cli.jobs.job_arguments import job_request, validated
from hexrig_cli.nightly.schedule_output import print_schedule
from hexrig_cli.output.terminal import say


@dataclass(frozen=True)
class ScheduleArguments:
    """The options of `hexrig schedule add` and `edit`, as they were typed."""

    cases: list[str]
    own_fields: dict[str, Any]
    job_fields: dict[str, Any]
    recipe_options: list[str] | None
    run_on: list[str] | None
    latency: bool | None

    def definition(self, given: CaseArguments, before: ScheduleRequest | None) -> ScheduleRequest:
        """Lays these options over the schedule's earlier definition, if it has one."""
        fields = before.model_dump(mode="json") if before else {}
        job = fields.pop("job", {})
        if given.job_fields.keys() & {"precisions", "recipes"}:
            job |= {"precisions": None, "recipes": []}
        job |= given.job_fields
        if self.run_on:
            job["run_on"], fields["also_on_emulator"] = _places(self.run_on)
            if job["run_on"] != RunOn.DEVICE:
                job = {name: value for name, value in job.items() if name not in FIELDS_FOR_PHONES}
        if self.latency is not None:
            job["latency"] = (job.get("latency") or {}) if self.latency else None
        request = job_request(job, self.job_fields | {"cases": given.entries or None}, self.recipe_options)
        typed = {name: value for name, value in self.own_fields.items() if value is not None}
        if typed.get("hunt_s") == 0:
            typed["hunt_s"] = None
        return validated(ScheduleRequest, fields | typed | {"job": request})


def _places(words: list[str]) -> tuple[str, bool]:
    places = {word.lower() for word in words}
    if "both" in places or places == {RunOn.DEVICE, RunOn.EMULATOR}:
        return RunOn.DEVICE, True
    if len(places) > 1:
        raise InputError("a sweep runs on the emulator, on a device, on both, or on none", "--run-on")
    return places.pop(), False


def put_schedule(name: str, arguments: ScheduleArguments, is_new: bool) -> None:
    """Adds or edits a schedule, uploads its files, and prints it."""
    given = case_arguments(arguments.cases)
    definition = arguments.definition(given, None) if is_new else None
    with connect() as connection:
        client = connection.client
        if definition is None:
            with reading_answers() as unknown:
                before = client.schedule(name).definition
            if unknown:
                raise InputError(f"the schedule {name} sets {unknown[0]}, which an edit would lose; upgrade hexrig")
            definition = arguments.definition(given, before)
        elif name.strip().lower() in {schedule.name for schedule in client.schedules()}:
            raise InputError(f"the schedule {name} exists; `hexrig schedule edit` changes it")
        given.upload(client)
        print_schedule(client.put_schedule(name, definition))
        if connection.is_transient:
            say("\nIt fires only while `hexrig up` or `hexrig scheduler` runs, and neither does now.", "bold")
