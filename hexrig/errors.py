"""Errors, each of a class that says whose fault it is."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED_CHOICES = 12


class HexrigError(Exception):
    """An error whose message is meant for the user."""


class InputError(HexrigError, ValueError):
    """The user's input is wrong. It is a ValueError so that Pydantic can name the field."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.message = message
        self.field = field


class NotFoundError(InputError):
    """The thing that the user named does not exist."""


class LabError(HexrigError):
    """A host, network, phone or toolchain failed. It says nothing of the op under test."""


class LeaseLostError(HexrigError):
    """The lease expired or was cancelled; its holder must stop."""


def unknown_value(kind: str, value: str, valid: Iterable[str]) -> str:
    """Says that `value` is no `kind`, and names the nearest valid values."""
    by_folded = {choice.casefold(): choice for choice in valid}
    nearest = [by_folded[match] for match in get_close_matches(value.casefold(), by_folded, n=4, cutoff=0.5)]
    if nearest:
        return f"unknown {kind} {value!r}; nearest: {', '.join(nearest)}"
    choices = list(by_folded.values())
    more = ", …" if len(choices) > MAX_LISTED_CHOICES else ""
    return f"unknown {kind} {value!r}; valid: {', '.join(choices[:MAX_LISTED_CHOICES]) or 'none yet'}{more}"


class ServiceAwayError(LabError):
    """The service did not answer, or answered that it could not."""


class AccessError(InputError):
    """The token is missing, wrong, or lacks the scope."""


class ConflictError(InputError):
    """An idempotency key was used before, for another request."""
