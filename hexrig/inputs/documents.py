"""Reads the YAML and JSON files that people write, and says what is wrong with one that cannot be read.

A key that is given twice is refused, since either parser would silently drop the first value.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from hexrig.errors import InputError

MAX_VALUES = 1_000_000
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Reads every key as text, and refuses one that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=_given_twice(key.value), problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = f"{_TAG}str"
        return super().construct_mapping(node, deep)


# YAML 1.1 takes 1e-5 for text, and 2026-01-31 for a date.
_Loader.add_implicit_resolver(f"{_TAG}float", re.compile(r"^[-+]?[\d.]*\d[eE][-+]?\d+$"), "-+.0123456789")
_Loader.add_constructor(f"{_TAG}timestamp", lambda _, node: node.value)


class _AsTypedLoader(_Loader):
    """Also leaves numbers and truth values as text."""


for _kind in ("bool", "int", "float"):
    _AsTypedLoader.add_constructor(f"{_TAG}{_kind}", lambda _, node: node.value)


def read_document(path: Path, as_typed: Collection[str] = ()) -> Any:
    """Reads a file as JSON if its suffix says so, and else as YAML.

    The top-level fields in `as_typed` keep their values as text: as a number, the SDK 2.50 would be 2.5.
    """
    with _refusing(path):
        data = path.read_bytes()
    return parse_document(data, path, as_typed)


def parse_document(data: bytes, path: Path, as_typed: Collection[str] = ()) -> Any:
    """Does the same for the bytes of a file that is not on this machine."""
    with _refusing(path):
        document = _json(data) if _is_json(path) else yaml.load(data, _Loader)
        if isinstance(document, dict):
            # The base loader also keeps an empty label as empty text.
            texts = _json_as_typed(data) if _is_json(path) else yaml.load(data, yaml.BaseLoader)
            document |= {name: texts[name] for name in as_typed if name in texts and document[name] is not None}
        return _counted(document)


def read_as_typed(path: Path) -> Any:
    """Reads a file like `read_document`, but keeps every number as text, for a model's fields to convert."""
    with _refusing(path):
        data = path.read_bytes()
        return _counted(_json_as_typed(data) if _is_json(path) else yaml.load(data, _AsTypedLoader))


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    except (UnicodeDecodeError, yaml.reader.ReaderError) as error:
        raise InputError(f"{path} is not plain text in UTF-8; save it so ({error})") from error
    except (ValueError, yaml.YAMLError) as error:
        problem = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"{path} is malformed: {problem}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _json(data: bytes) -> Any:
    return json.loads(data, object_pairs_hook=_once_each)


def _json_as_typed(data: bytes) -> Any:
    return json.loads(data, object_pairs_hook=_once_each, parse_float=str, parse_int=str, parse_constant=str)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for name, value in pairs:
        if name in table:
            raise ValueError(_given_twice(name))
        table[name] = value
    return table


def _given_twice(key: str) -> str:
    return f"{key} is given twice"


def _counted(document: Any) -> Any:
    """Refuses a document with too many values: a few lines of YAML aliases can stand for more than memory holds."""
    allowance = MAX_VALUES

    def count(value: Any) -> None:
        nonlocal allowance
        allowance -= 1
        if allowance < 0:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            count(item)

    count(document)
    return document
