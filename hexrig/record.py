"""Base classes of the data that crosses HTTP or is stored."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from hexrig.errors import InputError, unknown_value

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Record(BaseModel):
    """Written by hexrig. Unknown fields are ignored, so an older client reads a newer service."""

    model_config = ConfigDict(frozen=True)


class UserRecord(Record):
    """Written by a person. An unknown field is most likely a typo, so it is refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _suggest_fields(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            for name in data:
                if name not in cls.model_fields:
                    raise InputError(unknown_value("field", str(name), cls.model_fields))
        return data


def digest_of(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def field_errors(errors: Sequence[Mapping[str, Any]]) -> list[InputError]:
    """Pydantic's errors, each under a path such as `cases[2].args[0]`."""
    return [InputError(error["msg"].removeprefix("Value error, "), _path(error["loc"])) for error in errors]


def _path(location: Sequence[str | int]) -> str:
    # A tag in angle brackets names the branch of a union, which is not part of what the user wrote.
    parts = [part for part in location if not str(part).startswith("<")]
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")


def folded(value: Any) -> Any:
    """For a validator: a typed word counts whatever its case and the spaces around it."""
    return value.strip().lower() if isinstance(value, str) else value
