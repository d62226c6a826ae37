"""Turns what was typed into a job's request."""

from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import ValidationError

from hexrig.errors import InputError
from hexrig.inputs.recipe_options import typed_options
from hexrig.job import JobRequest
from hexrig.record import UserRecord, field_errors

R = TypeVar("R", bound=UserRecord)


def listed(values: Iterable[str] | None) -> list[str] | None:
    """Gives an option's values, whether it was repeated or given a list with commas."""
    return [part.strip() for value in values for part in value.split(",") if part.strip()] if values else None


def key_values(pairs: Iterable[str] | None, option: str) -> dict[str, str]:
    """Parses an option's KEY=VALUE pairs, and refuses a key that is given two values."""
    found: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"{pair!r} is not KEY=VALUE", option)
        if found.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice, with different values", option)
    return found


def validated(kind: type[R], fields: dict[str, Any]) -> R:
    """Builds a request from the fields that are not None, and turns what is wrong with them into an InputError."""
    try:
        return kind.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise InputError("; ".join(map(str, field_errors(error.errors())))) from error


def job_request(from_files: dict[str, Any], typed: dict[str, Any], options: Iterable[str] | None) -> JobRequest:
    """Builds a job's request from job files and typed options, of which the typed ones win.

    Labels and known issues add up, and recipe options apply to every recipe. One that is given twice is swept.
    """
    typed = {name: value for name, value in typed.items() if value is not None and value is not False}
    fields = from_files | typed
    if "precisions" in typed:
        fields.pop("recipes", None)
    if isinstance(from_files.get("labels"), dict):
        fields["labels"] = from_files["labels"] | typed.get("labels", {})
    if isinstance(from_files.get("known_issues"), list):
        fields["known_issues"] = [*from_files["known_issues"], *typed.get("known_issues", [])]
    if isinstance(in_files := fields.get("options", {}), dict):
        fields["options"] = in_files | typed_options(options or (), "--option")
    request = validated(JobRequest, fields)
    if not request.options:
        return request
    # A service of release 0.1.0 knows only recipes.
    return validated(JobRequest, fields | {"precisions": None, "recipes": request.all_recipes(), "options": None})
