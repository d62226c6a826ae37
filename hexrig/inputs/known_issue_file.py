"""Reads known issues from a YAML or JSON file."""

from pathlib import Path

from pydantic import ValidationError

from hexrig.errors import InputError
from hexrig.inputs.documents import read_as_typed
from hexrig.known_issue import KnownIssue, KnownIssues
from hexrig.record import field_errors


def load_known_issues(path: Path) -> list[KnownIssue]:
    """Reads and checks a file's known issues, which are a list by itself or under `known_issues`."""
    document = read_as_typed(path)
    if isinstance(document, dict):
        if list(document) != ["known_issues"]:
            raise InputError(f"{path} must hold a list of known issues, by itself or under `known_issues` alone")
        document = document["known_issues"]
    try:
        return KnownIssues.model_validate({"known_issues": [] if document is None else document}).known_issues
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(str, field_errors(error.errors())))}") from error
