"""Results laid out as cases down and targets across."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from hexrig.result import Result
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order


class Column(NamedTuple):
    soc: str
    sdk: str
    build: str
    run_on: str


@dataclass(frozen=True)
class Matrix:
    columns: list[Column]
    rows: dict[tuple[str, str], dict[Column, Result]]
    """By case and recipe."""

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Matrix":
        rows: dict[tuple[str, str], dict[Column, Result]] = {}
        for result in sorted(results, key=lambda result: (result.case, result.recipe)):
            column = Column(result.soc, result.sdk, result.build, result.run_on)
            rows.setdefault((result.case, result.recipe), {})[column] = result
        columns = {column for row in rows.values() for column in row}
        return cls(sorted(columns, key=lambda c: (soc_order(c.soc), version_order(c.sdk), c.build, c.run_on)), rows)

    def title(self, column: Column) -> list[str]:
        """The SoC and SDK, and whatever else tells this column from the others."""
        others = (name for name in ("build", "run_on") if len({getattr(each, name) for each in self.columns}) > 1)
        return [column.soc, f"SDK {column.sdk}", *(getattr(column, name) for name in others)]
