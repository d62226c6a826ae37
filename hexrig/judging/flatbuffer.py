"""Reads the fields of a FlatBuffer's tables by their places in its schema, without generated code."""

import struct
from collections.abc import Iterator

from flatbuffers.table import Table

OFFSET_BYTES = 4


def table_at(table: Table, place: int) -> Table:
    """Follows the offset at a position in a table's file, and gives the table that it leads to."""
    return Table(table.Bytes, table.Indirect(place))


def subtable(table: Table, field: int) -> Table | None:
    """Gives a field that is a table, or None if it is not set."""
    offset = _offset(table, field)
    return table_at(table, table.Pos + offset) if offset else None


def subtables(table: Table, field: int) -> Iterator[Table]:
    """Yields the tables of a vector."""
    return (table_at(table, place) for place in places(table, field))


def places(table: Table, field: int, item_bytes: int = OFFSET_BYTES) -> range:
    """Gives the position in the file of each item of a vector."""
    if not (offset := _offset(table, field)):
        return range(0)
    start = table.Vector(offset)
    return range(start, start + item_bytes * table.VectorLen(offset), item_bytes)


def numbers(table: Table, field: int, code: str) -> tuple[int, ...]:
    """Gives a vector of integers, whose type is a format character of `struct`."""
    found = places(table, field, struct.calcsize(f"<{code}"))
    return struct.unpack_from(f"<{len(found)}{code}", table.Bytes, found.start)


def number(table: Table, field: int, code: str) -> int:
    """Gives an integer field, or 0 if it is not set."""
    offset = _offset(table, field)
    return int(struct.unpack_from(f"<{code}", table.Bytes, table.Pos + offset)[0]) if offset else 0


def text(table: Table, field: int) -> str:
    """Gives a string field, which is empty if it is not set."""
    return bytes(numbers(table, field, "B")).decode(errors="replace")


def _offset(table: Table, field: int) -> int:
    return int(table.Offset(4 + 2 * field))
