"""Reads the full results of a long report a few hundred at a time, each lot in a short transaction of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from hexrig.record import Record
from hexrig_service.store.database import Database, Transaction

AT_ONCE = 250

Brief = TypeVar("Brief")
Full = TypeVar("Full")


@dataclass(frozen=True)
class InFull(Generic[Brief, Full]):
    """What `read` makes of some items. It is read anew each time that it is gone through."""

    database: Database
    items: Sequence[Brief]
    read: Callable[[Transaction, Sequence[Brief]], Iterable[Full]]

    def __iter__(self) -> Iterator[Full]:
        for start in range(0, len(self.items), AT_ONCE):
            with self.database.read() as tx:
                lot = list(self.read(tx, self.items[start : start + AT_ONCE]))
            yield from lot


def json_object(**fields: Record | Iterable[Record] | None) -> Iterator[str]:
    """Yields an indented JSON object in pieces, with a piece for each item of its lists."""
    for number, (name, value) in enumerate(fields.items()):
        yield f'{"," if number else "{"}\n  "{name}": '
        if value is None or isinstance(value, Record):
            yield _indented(value, 2).lstrip() if value else "null"
            continue
        separator = "["
        for item in value:
            yield f"{separator}\n{_indented(item, 4)}"
            separator = ","
        yield "[]" if separator == "[" else "\n  ]"
    yield "\n}\n"


def _indented(record: Record, spaces: int) -> str:
    return " " * spaces + record.model_dump_json(indent=2).replace("\n", "\n" + " " * spaces)
