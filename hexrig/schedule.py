"""A schedule: which cells to sweep, and when."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from hexrig import patterns
from hexrig.cell import RunOn
from hexrig.errors import InputError
from hexrig.hunt import Budget
from hexrig.job import FIELDS_FOR_PHONES, JobRequest, Text
from hexrig.record import Record, UserRecord, folded
from hexrig.sweep import Sweep
from hexrig.values.cron import parse_cron, parse_timezone

ALL_SDKS = "all"
JOB_DEFAULTS = {"priority": -50, "rerun_every": 7}


Name = Annotated[str, StringConstraints(pattern=patterns.SCHEDULE_NAME, max_length=60), BeforeValidator(folded)]


class ScheduleRequest(UserRecord):
    """A schedule's definition: the job to sweep, and when."""

    cron: Annotated[Text, AfterValidator(parse_cron)] = Field(description="Five fields, as in `30 2 * * *`.")
    timezone: Annotated[Text, AfterValidator(parse_timezone)] = "UTC"
    job: JobRequest = Field(
        description="As for POST /jobs, with one build. `sdks` may hold `all`; `priority` is -50 and `rerun_every` 7."
    )
    also_on_emulator: bool = Field(False, description="For a job on phones: run its cells on the emulator too.")
    on_new_toolchain: bool = Field(False, description="Also sweep when a toolchain that it would use is added.")
    triage: bool = Field(False, description="Start a triage for each group of new failures.")
    hunt_s: Budget | None = Field(
        None, description="Also hunt for so long in each sweep, and run what hunts have found."
    )

    @model_validator(mode="before")
    @classmethod
    def _with_job_defaults(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(job := data.get("job"), dict | JobRequest):
            given = job if isinstance(job, dict) else {name: getattr(job, name) for name in job.model_fields_set}
            return data | {"job": JOB_DEFAULTS | given}
        return data

    @model_validator(mode="after")
    def _job_suits_a_sweep(self) -> "ScheduleRequest":
        if len(self.job.builds or ()) > 1:
            raise InputError("a schedule sweeps one build; make a schedule for each")
        if self.job.baseline or self.job.fail_on_drift:
            raise InputError(
                "a sweep is compared with the schedule's last, so its job takes no baseline and no fail_on_drift"
            )
        if self.also_on_emulator and self.job.run_on is not RunOn.DEVICE:
            raise InputError(f"also_on_emulator is for a job on phones, but run_on is {self.job.run_on}")
        return self

    def jobs(self) -> list[JobRequest]:
        """Gives a sweep's jobs, one for each place to run on, with their SDKs as they were written."""
        no_phones = {name: JobRequest.model_fields[name].default for name in FIELDS_FOR_PHONES}
        on_emulator = self.job.model_copy(update=no_phones | {"run_on": RunOn.EMULATOR})
        return [on_emulator, self.job] if self.also_on_emulator else [self.job]


class Schedule(Record):
    """A stored schedule, with its next times and its latest sweeps."""

    name: str
    definition: ScheduleRequest
    paused: bool
    next_times: tuple[datetime, ...]
    """In its time zone; none while it is paused. The first is in the past while it waits for a running sweep."""
    running: Sweep | None
    last: Sweep | None
    """The latest that has ended."""
