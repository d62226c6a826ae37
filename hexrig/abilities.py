"""What a worker or agent can do, and what a piece of work needs of it.

An ability is a word: one of the constants below, a definition's field such as `Recipe.dlbc`, or a choice such as
`Recipe.observer=minmax`. The last two are read off the types, so a new option needs no entry here. What release 0.1.0
knew has no word, since every worker knows it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Literal, get_args, get_origin

from hexrig import first_release
from hexrig.case import ExportedCase, OpCase, ProgramCase, SourceCase
from hexrig.latency import LatencyRequest
from hexrig.recipe import ACTIVATION_BITS, Recipe
from hexrig.record import UserRecord
from hexrig.toolchain import Build, Sdk

USERS_CODE = "users_code"
"""The worker has a sandbox, or was told to run users' code without one."""
DIM_ORDER = "dim_order"
"""The worker or agent can run a program whose inputs or outputs are not row-major."""
OWN_RUNNER = "own_runner"
"""The agent can run programs with hexrig_runner. No worker needs this, whatever Android files a build has."""
OWN_METRIC = "own_metric"
"""The worker calls a case file's `metric()`, and takes score steps."""
SCRIPT = "script"
"""The worker or agent can run a method other than `forward`, and follow a script of calls."""
TENSOR_DUMP = "tensor_dump"
"""The agent can dump the tensors inside a program on a phone, or the worker can read such a dump."""
RANKING = "ranking"
"""The worker can rank a failing model's modules for a triage's remedies."""
FRONT_END = "front_end"
"""The worker can run a failing case through ONNX Runtime."""
DRAWING = "drawing"
"""The worker can draw cases for a hunt."""
BACKEND_TESTS = "backend_tests"
"""The worker can make a case of one of the backend's own tests."""

_IMPORTS_TRIALS = "from hexrig_pipeline.backend_tests"
_DEFINES_METRIC = re.compile(r"^(def metric\(|metric *=|from .* import .*\bmetric\b)", re.MULTILINE)
_IN_LEASES = (OpCase, SourceCase, ExportedCase, ProgramCase, Recipe, Build, Sdk, LatencyRequest)


@cache
def all_abilities() -> frozenset[str]:
    """Gives every ability that this release has a word for."""
    named = frozenset([USERS_CODE, DIM_ORDER, OWN_RUNNER, OWN_METRIC, SCRIPT, TENSOR_DUMP, RANKING, FRONT_END, DRAWING])
    return named.union([BACKEND_TESTS], *map(_words_within, _IN_LEASES))


@cache
def _words_within(outer: type[UserRecord]) -> frozenset[str]:
    """Gives the words for a definition's fields and choices, and for those of the definitions inside it."""
    fields = ((kind, name) for kind in _definitions(outer) for name in kind.model_fields)
    return frozenset(word for kind, name in fields for word in _words(kind, name, _choices(kind, name)))


def needs_of(*definitions: UserRecord | None) -> frozenset[str]:
    """Gives the abilities that it takes to understand these definitions, and `users_code` for an uploaded wheel."""
    has_wheel = any(isinstance(each, Build) and each.kind == "wheel" for each in definitions)
    # Walking thousands of cases would find nothing while all their fields are those of the first release.
    used = _used_by([each for each in definitions if each and _words_within(type(each))])
    has_metric = any(isinstance(each, SourceCase) and _DEFINES_METRIC.search(each.source) for each in definitions)
    has_trial = any(isinstance(each, SourceCase) and _IMPORTS_TRIALS in each.source for each in definitions)
    named = {USERS_CODE: has_wheel, OWN_METRIC: has_metric, BACKEND_TESTS: has_trial}
    return frozenset([*used, *(word for word, is_needed in named.items() if is_needed)])


def _used_by(value: Any) -> Iterator[str]:
    if isinstance(value, UserRecord):
        kind = type(value)
        for name in value.model_fields_set:
            if (given := getattr(value, name)) != kind.model_fields[name].default:
                values = given if isinstance(given, list | tuple) else [given]
                yield from _words(kind, name, [each for each in _choices(kind, name) if each in values])
                yield from _used_by(given)
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _used_by(item)


def _words(kind: type[UserRecord], name: str, choices: Iterable[str]) -> Iterator[str]:
    field = f"{kind.__name__}.{name}"
    if name not in first_release.FIELDS.get(kind.__name__, ()):
        yield field
    yield from (f"{field}={choice}" for choice in choices if choice not in first_release.CHOICES.get(field, ()))


@cache
def _choices(kind: type[UserRecord], name: str) -> list[str]:
    if (kind, name) == (Recipe, "precision"):
        return list(ACTIVATION_BITS)
    literals = (part for part in _parts(kind.model_fields[name].annotation) if get_origin(part) is Literal)
    return [choice for literal in literals for choice in get_args(literal)]


def _definitions(outer: type[UserRecord]) -> list[type[UserRecord]]:
    found = [outer]
    for kind in found:
        for field in kind.model_fields.values():
            inner = (part for part in _parts(field.annotation) if isinstance(part, type))
            found += [each for each in dict.fromkeys(inner) if issubclass(each, UserRecord) and each not in found]
    return found


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
