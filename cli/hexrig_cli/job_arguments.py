"""Turns what was typed into a job's request."""

import codecs
import glob
from collections.abc import Iterable
from importlib.util import decode_source
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from hexrig.errors import InputError
from hexrig.job import DEFAULT_PRECISIONS, JobRequest
from hexrig.recipe import Recipe
from hexrig.record import UserRecord, field_errors

R = TypeVar("R", bound=UserRecord)


def listed(values: Iterable[str] | None) -> list[str] | None:
    """An option's values, whether it was repeated or given a list with commas."""
    return [part.strip() for value in values for part in value.split(",") if part.strip()] if values else None


def key_values(pairs: Iterable[str] | None, option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{pair!r} is not KEY=VALUE", option)
        if found.setdefault(key.strip(), value) != value:
            raise InputError(f"{key.strip()} is given twice, with different values", option)
    return found


def recipe_fields(precisions: list[str] | None, options: dict[str, str]) -> dict[str, Any]:
    if not options:
        return {"precisions": precisions}
    lists = {name for name, field in Recipe.model_fields.items() if field.default == ()}
    named = {name.replace("-", "_"): value for name, value in options.items()}
    values = {name: listed([value]) if name in lists else value for name, value in named.items()}
    return {"recipes": [{**values, "precision": precision} for precision in precisions or DEFAULT_PRECISIONS]}


def case_entries(arguments: Iterable[str]) -> list[str | dict[str, str]]:
    entries: list[str | dict[str, str]] = []
    for argument in arguments:
        if not (argument.endswith(".py") or Path(argument).is_file()):
            entries.append(argument)
            continue
        paths = [argument] if Path(argument).exists() else sorted(glob.glob(argument, recursive=True))  # noqa: PTH207
        entries += [{"id": Path(path).stem, "source": _source(Path(path))} for path in paths or [argument]]
    return entries


def _source(path: Path) -> str:
    try:
        data = path.read_bytes()
        return (
            data.decode("utf-16")
            if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            else decode_source(data)
        )
    except OSError as error:
        raise InputError(f"can't read the case file {path}: {error.strerror}") from error
    except (SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not text that Python can read; save it as UTF-8 ({error})") from error


def validated(kind: type[R], fields: dict[str, Any]) -> R:
    try:
        return kind.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise InputError("; ".join(map(str, field_errors(error.errors())))) from error


def job_request(fields: dict[str, Any]) -> JobRequest:
    return validated(JobRequest, fields)
