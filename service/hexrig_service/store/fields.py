"""Names the field of a request in which an error was found."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from hexrig.errors import InputError

T = TypeVar("T")


@contextmanager
def in_field(name: str) -> Iterator[None]:
    """Puts this field's name before that of any InputError that is raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(error.message, f"{name}.{error.field}" if error.field else name) from error


def each_of(name: str, values: Iterable[str], resolve: Callable[[str], T]) -> list[T]:
    """Resolves each value of a list field, and drops repeats. An error names the value's index."""
    resolved = []
    for index, value in enumerate(values):
        with in_field(f"{name}[{index}]"):
            resolved.append(resolve(value))
    return [value for index, value in enumerate(resolved) if value not in resolved[:index]]
