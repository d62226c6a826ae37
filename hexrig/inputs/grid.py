"""Expands a definition with a `grid` into one definition for each combination of its axes.

An axis is a list of values, or a table from label to value. An axis named `a, b` moves two variables together.
A string that is just `$a` becomes the value; inside a longer string, such as the id, `$a` becomes the label.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from hexrig.errors import InputError, unknown_value

MAX_GRID_CASES = 10_000
VARIABLE = re.compile(r"\$([A-Za-z_]\w*)")


@dataclass(frozen=True)
class _Point:
    label: str
    suffix: str
    """What the id gets if it does not name the axis."""
    values: dict[str, Any]


def grid_size(grid: Mapping[str, Any]) -> int:
    """Counts the combinations of a grid's axes."""
    return math.prod(len(axis) for axis in grid.values())


def expanded_chars(definition: Mapping[str, Any]) -> int:
    """Estimates from above how long all of a grid's definitions are together, as JSON, without expanding it."""
    template = json.dumps({name: value for name, value in definition.items() if name != "grid"})
    uses = Counter(VARIABLE.findall(template))
    chars = len(template)
    for names, axis in definition["grid"].items():
        mean_chars = len(json.dumps(axis)) // max(len(axis), 1)
        chars += mean_chars * sum(uses[name.strip()] for name in names.split(","))
    return chars * grid_size(definition["grid"])


def expand(definition: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields a definition for each combination of the grid's axes, or the definition itself if it has no grid."""
    template = dict(definition)
    grid = template.pop("grid", None)
    if not grid:
        yield template
        return
    if (size := grid_size(grid)) > MAX_GRID_CASES:
        raise InputError(f"it has {size:,} cases, and the limit is {MAX_GRID_CASES:,}; split it", "grid")
    case_id = template.pop("id")
    axes = [_points(name, axis) for name, axis in grid.items()]
    _check_variables([name for axis in axes for name in axis[0].values], _variables(template), _variables(case_id))
    unnamed = [not axis[0].values.keys() & _variables(case_id) for axis in axes]
    for points in product(*axes):
        values = {name: value for point in points for name, value in point.values.items()}
        labels = {name: point.label for point in points for name in point.values}
        suffix = "".join(f"-{point.suffix}" for point, is_added in zip(points, unnamed, strict=True) if is_added)
        yield {"id": _labelled(case_id, labels) + suffix} | _filled(template, values, labels)


def _check_variables(defined: list[str], used: set[str], in_id: set[str]) -> None:
    for name in sorted((used | in_id) - set(defined)):
        raise InputError(unknown_value("variable", name, defined), "grid")
    for name in defined:
        if defined.count(name) > 1:
            raise InputError(f"two axes are named {name}", "grid")
        if name not in used:
            raise InputError(f"nothing uses the axis {name}; write ${name} where its values belong", "grid")


def _points(name: str, axis: list[Any] | Mapping[str, Any]) -> list[_Point]:
    names = [part.strip() for part in name.split(",")]
    if not axis:
        raise InputError("an axis needs at least one value", f"grid.{name}")

    def point(label: str, suffix: str, value: Any) -> _Point:
        if len(names) > 1 and not (isinstance(value, list) and len(value) == len(names)):
            raise InputError(f"{label} must be a list of {len(names)} values", f"grid.{name}")
        return _Point(label, suffix, dict(zip(names, value if len(names) > 1 else [value], strict=True)))

    if isinstance(axis, Mapping):
        return [point(str(label), str(label), value) for label, value in axis.items()]
    labels = [_label(value, name) for value in axis]
    return [point(label, f"{names[0]}={label}", value) for label, value in zip(labels, axis, strict=True)]


def _label(value: Any, axis: str) -> str:
    if isinstance(value, Mapping):
        raise InputError("tensors need labels: write the axis as {label: value, …}", f"grid.{axis}")
    if isinstance(value, list):
        return "x".join(_label(item, axis) for item in value) or "empty"
    return value if isinstance(value, str) else str(value).lower().replace("-", "neg", str(value).startswith("-"))


def _variables(value: Any) -> set[str]:
    if isinstance(value, str):
        return set(VARIABLE.findall(value))
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {name for item in items for name in _variables(item)}


def _labelled(text: str, labels: dict[str, str]) -> str:
    return VARIABLE.sub(lambda match: labels[match[1]], text)


def _filled(value: Any, values: dict[str, Any], labels: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, values, labels) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, values, labels) for item in value]
    if not isinstance(value, str) or "$" not in value:
        return value
    return values[value[1:]] if VARIABLE.fullmatch(value) else _labelled(value, labels)
