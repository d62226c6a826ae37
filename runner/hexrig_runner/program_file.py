"""Reads from a .pte file where a method is and what it takes and gives, without ExecuTorch."""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path

from flatbuffers import number_types
from flatbuffers.table import Table

# The file starts with the root's offset and this.
IDENTIFIER = b"ET12"
# Each field's place in its table, from ExecuTorch's program.fbs.
EXECUTION_PLANS = 1
NAME, VALUES, INPUTS, OUTPUTS = 0, 2, 3, 4
VALUE_KIND, VALUE = 0, 1
SIZES, DIM_ORDER, SHAPE_DYNAMISM = 2, 3, 8
TENSOR_KIND = 5
OFFSET_BYTES = 4


@dataclass(frozen=True)
class Port:
    """One of a method's inputs or outputs. The sizes of a dynamic one are its largest."""

    sizes: tuple[int, ...]
    dim_order: tuple[int, ...]
    is_dynamic: bool


@dataclass(frozen=True)
class Method:
    """A method, with its place among those of its program."""

    index: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


def read_method(program: Path, name: str) -> Method | None:
    """Finds a method in a program. It gives None if the file is no program, or has no such method of tensors alone."""
    try:
        with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[4:8] != IDENTIFIER:
                return None
            root = _table_at(Table(data, 0), 0)
            for index, place in enumerate(_places(root, EXECUTION_PLANS, OFFSET_BYTES)):
                plan = _table_at(root, place)
                if bytes(_numbers(plan, NAME, "B")) == name.encode():
                    return Method(index, _ports(plan, INPUTS), _ports(plan, OUTPUTS))
    except (struct.error, IndexError, TypeError, ValueError):
        pass
    return None


def _ports(plan: Table, field: int) -> tuple[Port, ...]:
    values, ports = _places(plan, VALUES, OFFSET_BYTES), []
    for index in _numbers(plan, field, "I"):
        value = _table_at(plan, values[index])
        if _byte(value, VALUE_KIND) != TENSOR_KIND:
            raise TypeError("it is no tensor")
        tensor = _table_at(value, value.Pos + value.Offset(_slot(VALUE)))
        sizes, dim_order = _numbers(tensor, SIZES, "I"), _numbers(tensor, DIM_ORDER, "B")
        if sorted(dim_order) != list(range(len(sizes))):
            raise ValueError("its dim order does not name each dim once")
        ports.append(Port(sizes, dim_order, is_dynamic=bool(_byte(tensor, SHAPE_DYNAMISM))))
    return tuple(ports)


def _places(table: Table, field: int, item_bytes: int) -> range:
    """Gives the position in the file of each item of a vector."""
    if not (offset := table.Offset(_slot(field))):
        return range(0)
    start = table.Vector(offset)
    return range(start, start + item_bytes * table.VectorLen(offset), item_bytes)


def _numbers(table: Table, field: int, code: str) -> tuple[int, ...]:
    places = _places(table, field, struct.calcsize(f"<{code}"))
    return struct.unpack_from(f"<{len(places)}{code}", table.Bytes, places.start)


def _byte(table: Table, field: int) -> int:
    return int(table.GetSlot(_slot(field), 0, number_types.Uint8Flags))


def _table_at(table: Table, place: int) -> Table:
    return Table(table.Bytes, table.Indirect(place))


def _slot(field: int) -> int:
    return 4 + 2 * field
