"""Bearer tokens and what they allow."""

from datetime import datetime

from pydantic import Field

from hexrig.job import Text
from hexrig.record import OpenEnum, Record, UserRecord
from hexrig.values.durations import DAY_S


class Scope(OpenEnum):
    """What a token allows its holder to do."""

    READ = "read"
    SUBMIT = "submit"
    """Built-in cases and op cases."""
    SUBMIT_CODE = "submit_code"
    """Case files, models and wheels too, which run on the workers."""
    WORKER = "worker"
    AGENT = "agent"
    ADMIN = "admin"


IMPLIED_SCOPES = {
    Scope.SUBMIT: {Scope.READ},
    Scope.SUBMIT_CODE: {Scope.SUBMIT, Scope.READ},
    Scope.ADMIN: set(Scope),
}


class TokenRequest(UserRecord):
    """A request for a new token."""

    name: Text = Field(min_length=1)
    scopes: list[Scope] = Field(min_length=1, max_length=20)
    expires_in_s: float | None = Field(None, gt=0, le=100 * 365 * DAY_S, description="By default, never.")


class Token(Record):
    """A bearer token, as the service lists it."""

    id: int
    name: str
    scopes: list[Scope]
    created_at: datetime
    expires_at: datetime | None = None
    secret: str | None = None
    """Shown once, when it is made. The service keeps only its hash."""
