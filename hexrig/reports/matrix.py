"""Lays cells out with cases down and targets across, for the terminal, the support table and the dashboard."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from hexrig.cell import RunOn

Row = TypeVar("Row", bound=Hashable)
Cell = TypeVar("Cell")

Across = Mapping[str, Callable[[str], Any]]
"""Two or more fields of `Column`, each with the key that sorts its values. The first field sorts first."""


class Column(NamedTuple):
    """The part of a `CellKey` that a column's cells share. A field that the matrix does not have across is empty."""

    soc: str = ""
    sdk: str = ""
    recipe: str = ""
    build: str = ""
    run_on: str = ""


@dataclass(frozen=True)
class Matrix(Generic[Row, Cell]):
    """Cells in rows and columns. Each row has an entry for every column, which is None where there is no cell."""

    columns: list[Column]
    rows: dict[Row, list[Cell | None]]


def lay_out(
    cells: Iterable[Cell],
    row_of: Callable[[Cell], Row],
    across: Across,
    row_order: Callable[[Row], Any] = lambda row: row,
    compiled_as_emulated: bool = False,
) -> Matrix[Row, Cell]:
    """Sorts cells into a matrix. Of two that fall on one place, the later is shown.

    With `compiled_as_emulated`, a cell that was only compiled stands in the emulator's column until it has run there.
    """
    # Plain tuples first, since a page has tens of thousands of cells and few columns.
    values_of = attrgetter(*across)
    by_values: defaultdict[tuple[str, ...], dict[Row, Cell]] = defaultdict(dict)
    for cell in cells:
        by_values[values_of(cell)][row_of(cell)] = cell
    found = {Column(**dict(zip(across, values, strict=True))): column for values, column in by_values.items()}
    for compiled in [column for column in found if compiled_as_emulated and column.run_on == RunOn.NONE]:
        emulated = compiled._replace(run_on=RunOn.EMULATOR)
        found[emulated] = found.pop(compiled) | found.get(emulated, {})

    columns = sorted(found, key=lambda column: [order(getattr(column, name)) for name, order in across.items()])
    in_order = [found[column] for column in columns]
    rows = sorted({row for column in in_order for row in column}, key=row_order)
    return Matrix(columns, {row: [column.get(row) for column in in_order] for row in rows})


def varied_fields(columns: Sequence[Column], fields: Iterable[str] = Column._fields) -> list[str]:
    """Picks the fields in which these columns differ, which their titles must therefore name."""
    return [name for name in fields if len({getattr(column, name) for column in columns}) > 1]


def op_of(case: str) -> str:
    """Gives the op that a case is listed under: its id without the last part, or all of an id that has one part."""
    return case.rpartition("/")[0] or case
