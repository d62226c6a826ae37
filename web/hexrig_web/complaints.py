"""Words what is wrong with a form or an address, by the labels that its page shows and not by the API's names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from hexrig.errors import InputError
from hexrig.record import field_errors

LABELS = {
    "budget_s": "Minutes",
    "builds": "ExecuTorch build",
    "cron": "When",
    "expires": "Last day",
    "executor": "Ran on",
    "hunt_s": "Hunt",
    "id": "The case's id",
    "link": "Ticket",
    "options": "Recipe options",
    "q": "Search",
    "sdk": "SDK",
    "sdk_from": "From SDK",
    "sdk_to": "To SDK",
    "sdks": "QNN SDKs",
    "select": "Selector",
    "soc": "SoC",
    "socs": "SoCs",
    "source": "The case's text",
    "timezone": "Time zone",
}
_PYDANTICS_SUBJECT = re.compile(
    r"^(Input|String|List|Tuple|Dictionary|Value) should| after validation|, unable to parse.*"
)


def complaint(error: InputError | ValidationError) -> str:
    """Gives the message that a form shows above its fields, when it comes back to be corrected."""
    return complaints(error.errors()) if isinstance(error, ValidationError) else _worded(error)


def complaints(errors: Sequence[Mapping[str, Any]]) -> str:
    """Does the same for pydantic's errors. Of several about one field, as a choice of kinds gives, the first stays."""
    by_label = {_label(each.field): _worded(each) for each in reversed(field_errors(errors))}
    return "; ".join(reversed(by_label.values()))


def _worded(error: InputError) -> str:
    message = _PYDANTICS_SUBJECT.sub(lambda found: "it must" if found[1] else "", error.message)
    return f"{label}: {message}" if (label := _label(error.field)) else message


def _label(field: str | None) -> str:
    """Turns a path such as `cases[0].source` or `job.socs[1]` into its field's label."""
    first, *inner = re.sub(r"\[.*", "", re.sub(r"\[\d+]", "", field or "")).removeprefix("job.").split(".")
    name = inner[0] if first == "cases" and inner else first
    if first == "cases" and inner and name not in ("id", "source"):
        return f"The case's {name}"
    return "" if name == "job" else LABELS.get(name, name.removesuffix("_id").replace("_", " ").capitalize())
