"""Reads known issues from a YAML or JSON file."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from hexrig.errors import InputError
from hexrig.known_issue import KnownIssue, KnownIssues
from hexrig.record import field_errors


class _AsTyped(yaml.SafeLoader):
    """Leaves values as text, for the fields to read: as a number, the SDK 2.50 would be 2.5."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _once_each((key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        return super().construct_mapping(node, deep)


for _kind in ("bool", "int", "float", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def _once_each(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for name, value in pairs:
        if name in table:
            raise ValueError(f"{name} is given twice in one entry")
        table[name] = value
    return table


def load_known_issues(path: Path) -> list[KnownIssue]:
    """The file holds a list, by itself or under `known_issues`."""
    try:
        data = path.read_bytes()
        if path.suffix.lower() == ".json":
            document = json.loads(data, parse_float=str, parse_int=str, object_pairs_hook=_once_each)
        else:
            document = yaml.load(data, _AsTyped)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    except (UnicodeDecodeError, yaml.reader.ReaderError) as error:
        raise InputError(f"{path} is not plain text in UTF-8; save it so ({error})") from error
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        problem = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"{path} is malformed: {problem}") from error

    if isinstance(document, dict):
        if list(document) != ["known_issues"]:
            raise InputError(f"{path} must hold a list of known issues, by itself or under `known_issues` alone")
        document = document["known_issues"]
    try:
        return KnownIssues.model_validate({"known_issues": [] if document is None else document}).known_issues
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(str, field_errors(error.errors())))}") from error
