"""A hunt: a search for the faults that nobody has written a case for."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from hexrig.cell import RunOn
from hexrig.devices import Tag
from hexrig.errors import InputError
from hexrig.fault import RegisteredFault
from hexrig.job import DEFAULT_PRECISIONS, MAX_ON_AXIS, Text
from hexrig.recipe import Precision
from hexrig.record import OpenEnum, Record, UserRecord
from hexrig.toolchain import BuildName
from hexrig.values.durations import DAY_S
from hexrig.values.sdks import version_as_text
from hexrig.values.socs import DEFAULT_SOC, Soc

HUNT_LABEL = "hunt"
DEFAULT_BUDGET_S = 600.0
MAX_TOOLCHAINS = 2
Budget = Annotated[float, Field(gt=0, le=DAY_S, description="Seconds of work. Waiting for a turn does not count.")]


class HuntRequest(UserRecord):
    """Where to hunt, and for how long. With two SDKs or two builds, it hunts for what differs between them."""

    budget_s: Budget = DEFAULT_BUDGET_S
    seed: int = Field(0, ge=0, lt=2**63)
    sdks: list[Annotated[Text, BeforeValidator(version_as_text)]] = Field(["latest"], min_length=1)
    builds: list[BuildName] | None = Field(None, min_length=1)
    socs: list[Soc] = Field([DEFAULT_SOC], min_length=1, max_length=MAX_ON_AXIS)
    precisions: list[Precision] = Field(
        list(DEFAULT_PRECISIONS), min_length=1, max_length=MAX_ON_AXIS, description="They take turns."
    )
    run_on: RunOn = RunOn.EMULATOR
    tags: list[Tag] = Field([], max_length=50, description="Only phones with all of these tags.")
    pool: Tag | None = Field(None, description="Only this pool's phones, instead of the default pool's.")
    from_catalogue: bool = Field(True, description="If not, it draws from OpInfo alone, and runs no built-in case.")

    @model_validator(mode="after")
    def _can_be_hunted(self) -> "HuntRequest":
        if (count := len(set(self.sdks)) * len(set(self.builds or [""]))) > MAX_TOOLCHAINS:
            raise InputError(f"a hunt takes one toolchain, two SDKs or two builds, and these make {count} toolchains")
        if self.run_on is not RunOn.DEVICE and (self.tags or self.pool):
            raise InputError(f"tags and pool are for phones, so run_on must be device, not {self.run_on}")
        return self

    def job_fields(self) -> dict[str, Any]:
        """Gives the fields that its jobs have in common."""
        return self.model_dump(include={"sdks", "builds", "socs", "run_on", "tags", "pool"})


class HuntState(OpenEnum):
    """How far a hunt has come."""

    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        """Tells whether the hunt has finished, failed or was cancelled."""
        return self not in (HuntState.QUEUED, HuntState.RUNNING)


class Hunt(Record):
    """A hunt, with what it has found so far."""

    id: int
    state: HuntState
    request: HuntRequest
    """With its SDKs and builds resolved."""
    reason: str | None = None
    """Why it failed or was cancelled."""
    notes: tuple[str, ...] = ()
    """What it does without, aims at, or is waiting for."""
    spent_s: float
    tried: int
    """How many cases have had a verdict on the backend."""
    failures: dict[str, int]
    """What became of the cases that gave an error or wrong numbers, in counts."""
    met: dict[str, int]
    """How many builders, passes, pairs of ops and messages of the validator its cases have met."""
    faults: tuple[RegisteredFault, ...]
    """All that its cases have shown, with silent wrong answers first."""
    created_at: datetime
    ended_at: datetime | None = None

    @property
    def first_found(self) -> list[RegisteredFault]:
        """Lists the faults that neither the register nor a built-in case had before."""
        return [fault for fault in self.faults if fault.new and fault.hunt == self.id]
