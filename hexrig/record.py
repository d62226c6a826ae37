"""The base classes of all data that crosses HTTP or is stored.

Input is strict, and answers are not. `model_validate` refuses an unknown choice, and an unknown field in what a person
wrote. `Record.read` takes both, since a newer service may have sent them.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from functools import partial
from operator import eq
from typing import Annotated, Any, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    GetPydanticSchema,
    StringConstraints,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import core_schema, to_jsonable_python

from hexrig import first_release, patterns
from hexrig.errors import InputError, unknown_value

Digest = Annotated[str, StringConstraints(pattern=patterns.DIGEST)]

# It is None unless an answer is being read.
_passed_over: ContextVar[list[str] | None] = ContextVar("passed_over", default=None)


@contextmanager
def reading_answers() -> Iterator[list[str]]:
    """Tolerates what a newer release may send, and gives the names of the fields that were dropped from definitions."""
    outer = _passed_over.get()
    token = _passed_over.set(dropped := [] if outer is None else outer)
    try:
        yield dropped
    finally:
        _passed_over.reset(token)


def _is_reading() -> bool:
    return _passed_over.get() is not None


def as_listed(value: Any, choices: Iterable[str]) -> Any:
    """Gives the choice that a typed word means, whatever its case, spaces, dashes and underscores, or else the word."""
    if not isinstance(value, str):
        return value
    letters = _letters(value)
    return next((choice for choice in choices if _letters(choice) == letters), value)


def _letters(word: str) -> str:
    return re.sub(r"[\s_-]", "", word).lower()


ANY_SPELLING = GetPydanticSchema(
    lambda literal, schema_of: core_schema.no_info_before_validator_function(
        partial(as_listed, choices=get_args(literal)), schema_of(literal)
    )
)
"""Marks a `Literal` whose choices people type, so that `MinMax` will do for `minmax`. Put it before `OPEN`."""


class OpenEnum(StrEnum):
    """An enum that later releases may add to. In an answer, an unknown value becomes a member that equals no other."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not _is_reading():
            return listed if isinstance(listed := as_listed(value, cls), cls) else None
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_, member._value_ = value.upper(), value
        return member


def _or_newer_choice(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(value)
    except ValidationError:
        if _is_reading() and isinstance(value, str | int):
            return value
        raise


OPEN = WrapValidator(_or_newer_choice)
"""Marks a field's choices, such as a `Literal` or the SoCs, as ones that later releases may add to."""


class Record(BaseModel):
    """Data that hexrig wrote. Unknown fields are ignored."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def read(cls, answer: bytes | str) -> Self:
        """Parses a service's JSON answer, which may hold fields and choices that this release does not know."""
        with reading_answers():
            return cls.model_validate_json(answer)


class UserRecord(Record):
    """A definition that a person wrote. An unknown field is most likely a typo, so it is refused.

    A field that is newer than release 0.1.0 is left out of its JSON while it has its default; see `first_release`.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        released = first_release.FIELDS.get(cls.__name__, cls.model_fields)
        later = [field for name, field in cls.model_fields.items() if name not in released]
        for field in later:
            field.exclude_if = partial(eq, field.get_default(call_default_factory=True))
        if later:
            cls.model_rebuild(force=True, raise_errors=False)

    def with_defaults(self) -> dict[str, Any]:
        """Gives its JSON value with every field, for code of this release that knows no defaults."""
        return {name: _with_defaults(value) for name, value in self}

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, data: Any) -> Any:
        return cls.known_fields(data) if isinstance(data, Mapping) else data

    @classmethod
    def known_fields(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Refuses an unknown field and names the nearest ones, or drops it where an answer is being read."""
        fields = cls.model_fields
        if not (unknown := [name for name in data if name not in fields]):
            return data
        if (dropped := _passed_over.get()) is not None:
            dropped += unknown
        elif cls.model_config["extra"] == "forbid":
            raise InputError(unknown_value("field", str(unknown[0]), fields))
        return {name: value for name, value in data.items() if name in fields}


def _with_defaults(value: Any) -> Any:
    if isinstance(value, UserRecord):
        return value.with_defaults()
    if isinstance(value, list | tuple):
        return [_with_defaults(item) for item in value]
    if isinstance(value, dict):
        return {key: _with_defaults(item) for key, item in value.items()}
    return to_jsonable_python(value, inf_nan_mode="null")


def digest_of(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def field_errors(errors: Sequence[Mapping[str, Any]]) -> list[InputError]:
    """Pydantic's errors, each under a path such as `cases[2].args[0]`."""
    return [InputError(_message(error), _path(error["loc"])) for error in errors]


def _message(error: Mapping[str, Any]) -> str:
    if error["type"] == "string_pattern_mismatch":
        return patterns.complaint(error["ctx"]["pattern"], str(error["input"]))
    return str(error["msg"]).removeprefix("Value error, ")


def _path(location: Sequence[str | int]) -> str:
    # A tag in angle brackets names the branch of a union, which is not part of what the user wrote.
    parts = [part for part in location if not str(part).startswith("<")]
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")


def folded(value: Any) -> Any:
    """For a validator: a typed word counts whatever its case and the spaces around it."""
    return value.strip().lower() if isinstance(value, str) else value
