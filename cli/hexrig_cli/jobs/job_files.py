"""Job and suite files in YAML or JSON. A suite file is a job file that gives only `cases`."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from hexrig.errors import InputError

SUFFIXES = (".yaml", ".yml", ".json")
# A place for YAML anchors.
SHARED = "shared"
LISTS = ("cases", "precisions", "recipes", "socs", "sdks", "builds")
# Read as they were typed: as a number, 2.50 would be 2.5.
TEXTS = ("name", "labels", "sdks", "builds", "concurrency_group")
MAX_VALUES = 1_000_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


# YAML 1.1 takes 1e-5 for text, and 2026-01-31 for a date.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]*\d[eE][-+]?\d+$"), "-+.0123456789")
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_job_file(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        document = _json(data) if path.suffix.lower() == ".json" else _yaml(data)
        _count_values(document, [MAX_VALUES])
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    except (UnicodeDecodeError, yaml.reader.ReaderError) as error:
        raise InputError(f"{path} is not plain text in UTF-8; save it so ({error})") from error
    except (ValueError, yaml.YAMLError) as error:
        problem = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"{path} is malformed: {problem}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply") from error

    fields = {"cases": document} if isinstance(document, list) else document
    if not isinstance(fields, dict) or not fields.get("cases"):
        raise InputError(f"{path} must hold a list of cases, or a job with `cases`")
    return {
        name: [value] if name in LISTS and not isinstance(value, list) else value
        for name, value in fields.items()
        if name != SHARED and value is not None
    }


def _count_values(value: Any, allowance: list[int]) -> None:
    """A few lines of YAML aliases can stand for more values than memory holds."""
    allowance[0] -= 1
    if allowance[0] < 0:
        raise ValueError(f"it holds more than {MAX_VALUES:,} values")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _count_values(item, allowance)


def _json(data: bytes) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            names = [name for name, _ in pairs]
            raise ValueError(f"{next(name for name in names if names.count(name) > 1)} is given twice")
        return table

    document = json.loads(data, object_pairs_hook=once_each)
    if isinstance(document, dict):
        as_typed = json.loads(data, parse_float=str, parse_int=str, parse_constant=str)
        document |= {name: as_typed[name] for name in TEXTS if name in document}
    return document


def _yaml(data: bytes) -> Any:
    document = yaml.load(data, _Loader)
    if isinstance(document, dict):
        as_typed = yaml.load(data, yaml.BaseLoader)
        document |= {name: as_typed[name] for name in TEXTS if name in as_typed and document[name] is not None}
    return document
