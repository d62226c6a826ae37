"""The lab's phones, as the API shows and changes them."""

from datetime import datetime
from shlex import quote
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from hexrig import patterns
from hexrig.record import OpenEnum, Record, UserRecord
from hexrig.toolchain import BuildName
from hexrig.values.durations import DAY_S
from hexrig.values.socs import parse_soc
from hexrig.work import Name, Phone

DEFAULT_POOL = "default"
MAX_RESERVATION_S = 7 * DAY_S

Tag = Annotated[str, StringConstraints(pattern=patterns.TAG, max_length=80)]


class DeviceState(OpenEnum):
    """Whether a phone can take cells, or why not. Of several states that apply, the first is shown."""

    ABSENT = "absent"
    UNAVAILABLE = "unavailable"
    """Someone has to see to it, or it is booting."""
    QUARANTINED = "quarantined"
    DRAINED = "drained"
    RESERVED = "reserved"
    WAITING = "waiting"
    """It is hot or flat."""
    SUSPECT = "suspect"
    UNCHECKED = "unchecked"
    READY = "ready"


class Reservation(Record):
    """A phone's being kept for one token's jobs, for a time."""

    holder: str
    """The name of the token whose jobs still run."""
    until: datetime


class Device(Record):
    """A phone of the lab, with its state and the reason for it."""

    serial: str
    state: DeviceState
    reason: str
    soc: str | None
    """The one set by hand, else the phone's own."""
    htp_arch: int | None
    phone: Phone
    """What its agent last saw."""
    agent: str
    seen_at: datetime
    pool: str
    tags: tuple[str, ...]
    reservation: Reservation | None
    is_busy: bool
    is_check_due: bool
    """Whether it has yet to run the known-good program that a fault or a person asked for."""
    is_qualified: bool
    """Whether it has passed the known-good program since its last fault or absence."""


class DeviceEvent(Record):
    """One change of a phone's state."""

    at: datetime
    state: DeviceState
    reason: str


class DeviceChanges(UserRecord):
    """New values for a phone's SoC, tags or pool. What is left out stays as it is."""

    soc: Annotated[str, AfterValidator(lambda text: text and parse_soc(text))] | None = Field(
        None, description="Empty goes back to what the phone says."
    )
    tags: list[Tag] | None = Field(None, max_length=50)
    pool: Tag | None = None


class QualifyRequest(UserRecord):
    """A request to run the known-good program on a phone.

    By default it uses the toolchain that the phone tried last.
    """

    build: BuildName | None = None
    sdk: Name | None = None


class DrainRequest(UserRecord):
    """A request to give a phone no more cells."""

    reason: Name | None = None


class ReserveRequest(UserRecord):
    """A request to keep a phone for the caller's jobs."""

    duration_s: float = Field(gt=0, le=MAX_RESERVATION_S)


def unknown_soc_advice(phone: Phone) -> str:
    """Says what a phone reports of its SoC, and how to name the SoC by hand."""
    return (
        f"its SoC is unknown (ro.soc.model is {phone.soc_model!r}, soc_id is {phone.soc_id!r}): "
        f"if ExecuTorch supports it, name it with `hexrig devices set {quote(phone.serial)} --soc SOC`"
    )
