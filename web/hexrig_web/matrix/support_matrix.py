"""Results as a table: ops that open into their cases, by targets. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from hexrig.cell import RunOn
from hexrig.compare.standing import Standing
from hexrig.result import Verdict
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order

Cells = list[Standing | None]


class Column(NamedTuple):
    soc: str
    sdk: str
    recipe: str
    build: str
    on_phones: bool
    """Phones never share a column, or a count, with the emulator."""


class Op(NamedTuple):
    name: str
    """What its cases' ids share: all but their last part."""
    rows: dict[str, Cells]


@dataclass(frozen=True)
class SupportMatrix:
    across: str
    """The field of `Column` that heads the table."""
    columns: list[Column]
    rows: dict[str, Cells]

    @classmethod
    def of(cls, standings: Iterable[Standing], across: str) -> "SupportMatrix":
        found: dict[tuple[str, str, str, str, bool], dict[str, Standing]] = defaultdict(dict)
        on_phones, nowhere = RunOn.DEVICE.value, RunOn.NONE.value
        for each in standings:
            column = found[each.soc, each.sdk, each.recipe, each.build, each.run_on == on_phones]
            # A cell that was only compiled stands in until the emulator has run it.
            if each.run_on != nowhere or each.case not in column:
                column[each.case] = each
        columns = sorted((Column(*key) for key in found), key=lambda column: _order(column, across))
        by_case = [found[column] for column in columns]
        cases = sorted({case for column in by_case for case in column}, key=lambda case: (op_of(case), case))
        return cls(across, columns, {case: [column.get(case) for column in by_case] for case in cases})

    def only(self, keep: Callable[[str, list[Standing]], bool]) -> "SupportMatrix":
        rows = {case: cells for case, cells in self.rows.items() if keep(case, [cell for cell in cells if cell])}
        return SupportMatrix(self.across, self.columns, rows)

    @property
    def ops(self) -> list[Op]:
        return [Op(name, dict(rows)) for name, rows in groupby(self.rows.items(), lambda row: op_of(row[0]))]

    @property
    def heads(self) -> list[tuple[str, int]]:
        """Each value across, and how many columns it spans."""
        return list(Counter(getattr(column, self.across) for column in self.columns).items())

    @property
    def gaps(self) -> list[bool]:
        """Whether a gap stands before each column: the first under each head, where heads span several."""
        return [at == 0 and len(self.heads) < len(self.columns) for _, span in self.heads for at in range(span)]

    def details(self, column: Column) -> list[str]:
        """What tells the column from others under the same head; else its recipe."""
        varied = [name for name in Column._fields if len({getattr(each, name) for each in self.columns}) > 1]
        words = column._asdict() | {"on_phones": "phones" if column.on_phones else "host"}
        return [words[name] for name in varied if name != self.across] or [column.recipe]

    @property
    def verdicts(self) -> list[Verdict]:
        """Those that occur, best first."""
        found = {cell.verdict for cells in self.rows.values() for cell in cells if cell}
        return [verdict for verdict in reversed(Verdict) if verdict in found]

    def counts(self, at: int) -> Counter[Verdict]:
        return Counter(cell.verdict for cells in self.rows.values() if (cell := cells[at]))


def op_of(case: str) -> str:
    return case.rpartition("/")[0] or case


def recipe_order(recipe: str) -> tuple[bool, tuple[int, ...], str]:
    return not recipe.startswith("fp"), version_order(recipe.partition("[")[0]), recipe


def _order(column: Column, across: str) -> tuple[object, ...]:
    soc, sdk = soc_order(column.soc), version_order(column.sdk)
    return *((soc, sdk) if across == "soc" else (sdk, soc)), recipe_order(column.recipe), column.build, column.on_phones
