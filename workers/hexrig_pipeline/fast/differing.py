"""Stands in for a value that differs between the targets of a shared lowering, such as the SoC or its HTP's arch.

Code that uses one asks a question, such as `arch < V69`, and only targets that answer it differently have to part.
"""

import dataclasses
import operator
import sys
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from hexrig_pipeline.fast.guards import is_known
from hexrig_pipeline.qnn import backend

Decide = Callable[[Callable[[str], Any]], Any]
"""Takes a question about a SoC, leaves the process with only SoCs that answer it alike, and gives that answer."""

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
CONVERSIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (bool, int, float, str, repr, format, len, abs, round)},
    "index": operator.index,
    "neg": operator.neg,
    "getitem": operator.getitem,
    "contains": operator.contains,
}


class Differing:
    """A value for each SoC. It acts as any of them for as long as that makes no difference."""

    def __init__(self, by_soc: Mapping[str, Any], decide: Decide) -> None:
        self._by_soc, self._decide = by_soc, decide

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._apply(type)

    def _apply(self, function: Callable[..., Any], *others: Any) -> Any:
        def answer(soc: str) -> Any:
            return function(*(each._by_soc[soc] if type(each) is Differing else each for each in (self, *others)))

        return self._decide(answer)

    def __getattr__(self, name: str) -> Any:
        return self._apply(getattr, name)

    def __iter__(self) -> Any:
        return iter(self._apply(list))

    def __hash__(self) -> int:
        # The backend keeps a manager for each SoC, and the tape stands in for them all.
        lookup = backend.find("QnnManagerRegistry.get_or_create_qnn_manager")
        if is_known("get_or_create_qnn_manager", lookup) and sys._getframe(1).f_code is lookup.__code__:
            return 0
        return hash(self._apply(lambda value: value))

    def __deepcopy__(self, _: object) -> "Differing":
        return self

    def __copy__(self) -> "Differing":
        return self


def _operation(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: self._apply(function, *others)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return _operation(lambda right, left: function(left, right))


for _name in (*COMPARISONS, *ARITHMETIC):
    setattr(Differing, f"__{_name}__", _operation(getattr(operator, f"__{_name}__")))
for _name in ARITHMETIC:
    setattr(Differing, f"__r{_name}__", _reflected(getattr(operator, f"__{_name}__")))
for _name, _function in CONVERSIONS.items():
    setattr(Differing, f"__{_name}__", _operation(_function))


def merged(by_soc: Mapping[str, Any], decide: Decide) -> Any:
    """Makes one value of each SoC's. Of a dataclass, only the fields that differ are stood in for."""
    first = next(iter(by_soc.values()))
    if all(value == first for value in by_soc.values()):
        return first
    if not (dataclasses.is_dataclass(first) and all(type(value) is type(first) for value in by_soc.values())):
        return Differing(by_soc, decide)
    whole = copy(first)
    for name in (each.name for each in dataclasses.fields(first)):
        setattr(whole, name, merged({soc: getattr(value, name) for soc, value in by_soc.items()}, decide))
    return whole


def looked_up(table: Mapping[Any, Any], key: Differing) -> Any:
    """Gives what a table holds for each SoC's key, as one value."""
    return merged({soc: table[each] for soc, each in key._by_soc.items()}, key._decide)
