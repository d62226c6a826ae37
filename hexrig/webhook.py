"""Webhooks: where news is sent, how it is signed, and what came of each delivery."""

import hashlib
import hmac
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal

import httpx
from pydantic import AfterValidator, Field, StringConstraints

from hexrig.errors import InputError
from hexrig.record import OpenEnum, Record, UserRecord
from hexrig.schedule import Name
from hexrig.sweep import Sweep

DELIVERY_HEADER = "Hexrig-Delivery"
TIMESTAMP_HEADER = "Hexrig-Timestamp"
SIGNATURE_HEADER = "Hexrig-Signature"
MAX_AGE_S = 300


def _checked_url(text: str) -> str:
    # The address may be a secret, so no error repeats it.
    try:
        url = httpx.URL(text.strip())
        is_sound = url.scheme in ("http", "https") and bool(url.host) and 0 < (url.port or 1) < 2**16
    except (httpx.InvalidURL, ValueError):
        is_sound = False
    if not is_sound or len(text.split()) > 1:
        raise InputError("must be an http:// or https:// address")
    return str(url)


class WebhookForm(OpenEnum):
    """The form of a webhook's body: hexrig's own JSON, or a Slack message."""

    GENERIC = "generic"
    SLACK = "slack"


class WebhookRequest(UserRecord):
    """Where to send the news of sweeps."""

    url: Annotated[str, StringConstraints(max_length=2000), AfterValidator(_checked_url)] = Field(repr=False)
    form: WebhookForm = WebhookForm.GENERIC
    secret: Annotated[str, StringConstraints(pattern=r"^[!-~]*$", min_length=16, max_length=200)] | None = Field(
        None, repr=False, description="Without it, a new webhook is given one, and an existing one keeps its own."
    )
    schedules: list[Name] = Field([], max_length=100, description="Only these schedules' news, instead of all.")


class Webhook(Record):
    """A stored webhook, without its address."""

    name: str
    form: WebhookForm
    host: str
    """All that is ever shown of its address."""
    schedules: list[str]
    secret: str | None = Field(None, repr=False)
    """Shown once, when the service has made it."""


class DeliveryState(OpenEnum):
    """Whether a delivery has arrived, is still being tried, or was given up."""

    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class DeliveryAttempt(Record):
    """One try at a delivery, with the receiver's HTTP status or the error."""

    at: datetime
    status: int | None = None
    error: str | None = None


class Delivery(Record):
    """One event for one webhook, with the attempts to send it."""

    id: str
    webhook: str
    sweep: int | None
    """None for a test."""
    state: DeliveryState
    created_at: datetime
    next_attempt_at: datetime | None
    attempts: tuple[DeliveryAttempt, ...]


class Event(Record):
    """The body of a generic delivery."""

    event: Literal["news", "test"]
    delivery: str
    url: str | None = None
    """The sweep's page, if the service has a `public_url`."""
    sweep: Sweep | None = None


def signature(secret: str, delivery: str, timestamp: str, body: bytes) -> str:
    """Signs a delivery with HMAC-SHA256, as its `Hexrig-Signature` header has it."""
    signed = f"{delivery}.{timestamp}.".encode() + body
    return f"sha256={hmac.new(secret.encode(), signed, hashlib.sha256).hexdigest()}"


def is_authentic(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> bool:
    """Tells a receiver whether a request was signed with this secret, and within five minutes of `now`."""
    folded = {name.lower(): value for name, value in headers.items()}
    delivery, timestamp, given = (
        folded.get(n.lower(), "") for n in (DELIVERY_HEADER, TIMESTAMP_HEADER, SIGNATURE_HEADER)
    )
    is_signed = hmac.compare_digest(signature(secret, delivery, timestamp, body).encode(), given.encode())
    return is_signed and abs(now - int(timestamp)) <= MAX_AGE_S
