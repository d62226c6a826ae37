"""A known issue: a failure that someone has looked at, and that stays out of the gate."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from hexrig import patterns
from hexrig.cell import CellMention
from hexrig.errors import InputError, unknown_value
from hexrig.recipe import Precision
from hexrig.record import OPEN, Record, UserRecord
from hexrig.values.sdks import bare_version, version_as_text, version_order
from hexrig.values.socs import HTP_ARCH_BY_SOC, Soc

MAX_ISSUES = 2000
MAX_VALUES = 2000
SCOPES = ("cases", "signatures", "socs", "archs", "precisions")


def _arch(value: Any) -> int:
    known = {str(arch): arch for arch in sorted(HTP_ARCH_BY_SOC.values())}
    if (arch := known.get(str(value).strip().lower().removeprefix("v"))) is None:
        raise InputError(unknown_value("HTP architecture", str(value), known))
    return arch


def _version(value: Any) -> str:
    version = bare_version(str(version_as_text(value)))
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}", version):
        raise InputError(f"{value!r} is not an SDK version, such as 2.51 or 2.51.0")
    return version


def _web_address(text: str) -> str:
    if not re.fullmatch(r"https?://\S+", text, re.IGNORECASE):
        raise InputError(f"{text!r} is not an address that starts with https:// or http://")
    return text


def _day(value: Any) -> Any:
    # Pydantic would read a number, such as 20270131, as seconds since 1970.
    if not isinstance(value, date) and not re.match(r"\d{4}-\d\d-\d\d", value := str(value).strip()):
        raise InputError(f"write the day {value!r} as YYYY-MM-DD")
    return value


def _one_line(value: Any) -> Any:
    return " ".join(value.split()) if isinstance(value, str) else value


Line = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=patterns.ONE_LINE)
]
Version = Annotated[str, BeforeValidator(_version)]


class IssueNote(UserRecord):
    """Why a failure is accepted, where it is tracked, and until when."""

    reason: Annotated[Line, BeforeValidator(_one_line)]
    link: Annotated[Line, AfterValidator(_web_address)] | None = None
    expires: Annotated[date, BeforeValidator(_day)] | None = Field(None, description="Its last day, in UTC.")


class KnownIssue(IssueNote):
    """An accepted failure, which stays out of the gate.

    It covers a failure that fits all of its scopes. An empty scope fits anything.
    """

    cases: tuple[Line, ...] = Field(min_length=1, max_length=MAX_VALUES, description="Ids or globs.")
    signatures: tuple[Line, ...] = Field(
        min_length=1, max_length=MAX_VALUES, description="Results' signatures, or globs such as `mismatch:*`."
    )
    socs: tuple[Soc, ...] = Field((), max_length=MAX_VALUES)
    archs: tuple[Annotated[int, BeforeValidator(_arch), OPEN], ...] = Field(
        (), max_length=MAX_VALUES, description="With `socs`, a SoC fits if either names it."
    )
    precisions: tuple[Precision, ...] = Field((), max_length=MAX_VALUES)
    sdk_from: Version | None = None
    sdk_to: Version | None = Field(None, description="Inclusive: 2.50 takes in 2.50.40.")
    min_sqnr_db: float | None = Field(None, description="A result under this is another failure.")

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        fields: dict[str, Any] = {}
        for key, value in data.items():
            name = re.sub(r"[ -]", "_", str(key).strip().lower())
            name = f"{name}s" if f"{name}s" in SCOPES else name
            if name in fields:
                raise InputError(f"{name} is given twice")
            if value is not None:
                fields[name] = [value] if name in SCOPES and not isinstance(value, list | tuple) else value
        fields = dict(cls.known_fields(fields))
        if not fields.get("signatures"):
            raise InputError(
                "give the result's `signature`, or a glob such as `mismatch:*`, to say which failure it is"
            )
        return fields

    @model_validator(mode="after")
    def _range_runs_forwards(self) -> "KnownIssue":
        if self.sdk_from and not self.has_sdk(self.sdk_from):
            raise InputError(f"the SDK range from {self.sdk_from} to {self.sdk_to} runs backwards")
        return self

    def has_sdk(self, sdk: str) -> bool:
        """Tells whether an SDK version is within the issue's range."""
        if not (self.sdk_from or self.sdk_to):
            return True
        version, first, last = (version_order(text or "") for text in (sdk, self.sdk_from, self.sdk_to))
        return version >= first and version[: len(last)] <= last

    def has_soc(self, soc: str) -> bool:
        """Tells whether a SoC fits the issue, by its name or its HTP architecture."""
        return not (self.socs or self.archs) or soc in self.socs or HTP_ARCH_BY_SOC.get(soc) in self.archs

    def has_expired(self, today: date) -> bool:
        """Tells whether the issue's last day is over."""
        return self.expires is not None and self.expires < today


class KnownIssues(UserRecord):
    """A list of known issues, as a file or a request holds it."""

    known_issues: list[KnownIssue] = Field(max_length=MAX_ISSUES)


class StoredIssue(KnownIssue):
    """A known issue, with where it came from."""

    model_config = ConfigDict(extra="ignore")

    id: int | None = None
    """None for one that came with a job, and holds for that job alone."""
    source: str | None = None
    """The name under which a file's issues were synced."""
    author: str | None = None
    created_at: datetime | None = None

    def as_written(self) -> KnownIssue:
        """Gives the issue without the fields that the service added."""
        return KnownIssue.model_validate(self.model_dump(include=set(KnownIssue.model_fields)))


class CellRef(CellMention):
    """A cell that passes although a known issue expects it to fail."""

    result: int
    flaky: bool
    has_failed: bool = True
    """Whether this very cell has ever failed. If not, it is most often that of a later SDK."""


class IssueStatus(Record):
    """How a known issue stands against the latest results."""

    issue: StoredIssue
    expired: bool
    covers: int
    """How many cells fail in this way at present."""
    passing: list[CellRef]
    """The cells that it expects to fail, and that pass."""
