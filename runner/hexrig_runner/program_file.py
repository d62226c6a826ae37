"""Reads from a .pte file where a method is and what it takes and gives, without ExecuTorch."""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path

from flatbuffers.table import Table

from hexrig.judging.flatbuffer import number, numbers, places, subtable, subtables, table_at, text

# The file starts with the root's offset and this.
IDENTIFIER = b"ET12"
# Each field's place in its table, from ExecuTorch's program.fbs.
EXECUTION_PLANS = 1
NAME, VALUES, INPUTS, OUTPUTS = 0, 2, 3, 4
VALUE_KIND, VALUE = 0, 1
SIZES, DIM_ORDER, SHAPE_DYNAMISM = 2, 3, 8
TENSOR_KIND = 5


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
            for index, plan in enumerate(subtables(table_at(Table(data, 0), 0), EXECUTION_PLANS)):
                if text(plan, NAME) == name:
                    return Method(index, _ports(plan, INPUTS), _ports(plan, OUTPUTS))
    except (struct.error, IndexError, TypeError, ValueError):
        pass
    return None


def _ports(plan: Table, field: int) -> tuple[Port, ...]:
    values, ports = places(plan, VALUES), []
    for index in numbers(plan, field, "I"):
        value = table_at(plan, values[index])
        if number(value, VALUE_KIND, "B") != TENSOR_KIND or not (tensor := subtable(value, VALUE)):
            raise TypeError("it is no tensor")
        sizes, dim_order = numbers(tensor, SIZES, "I"), numbers(tensor, DIM_ORDER, "B")
        if sorted(dim_order) != list(range(len(sizes))):
            raise ValueError("its dim order does not name each dim once")
        ports.append(Port(sizes, dim_order, is_dynamic=bool(number(tensor, SHAPE_DYNAMISM, "B"))))
    return tuple(ports)
