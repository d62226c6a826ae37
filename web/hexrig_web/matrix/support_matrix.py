"""The dashboard's form of the matrix: cases gathered into ops, and columns under SoCs or SDKs. It is pure."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from hexrig.cell import RunOn
from hexrig.compare.standing import Standing
from hexrig.reports.matrix import Across, Column, lay_out, op_of, varied_fields
from hexrig.result import Verdict
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order

Cells = list[Standing | None]


class Op(NamedTuple):
    """The rows of one op's cases."""

    name: str
    """What its cases' ids share: all but their last part."""
    rows: dict[str, Cells]
    """Those that the filters keep."""
    all_rows: dict[str, Cells]
    """Its score counts these."""


@dataclass(frozen=True)
class SupportMatrix:
    """Results by case and target, with what the table's heads and legend need."""

    across: str
    """The field of `Column` that heads the table."""
    columns: list[Column]
    rows: dict[str, Cells]
    all_rows: dict[str, Cells]
    """With those that the filters hide."""

    @classmethod
    def of(cls, standings: Iterable[Standing], across: str) -> "SupportMatrix":
        """Lays results out under SoCs or SDKs. Phones never share a column, or a count, with the emulator."""
        matrix = lay_out(
            standings, attrgetter("case"), _ACROSS[across], lambda case: (op_of(case), case), compiled_as_emulated=True
        )
        return cls(across, matrix.columns, matrix.rows, matrix.rows)

    def only(self, keep: Callable[[str, list[Standing]], bool]) -> "SupportMatrix":
        """Keeps the rows that `keep` accepts, given a case and its results. All columns stay."""
        rows = {case: cells for case, cells in self.rows.items() if keep(case, [cell for cell in cells if cell])}
        return SupportMatrix(self.across, self.columns, rows, self.all_rows)

    @cached_property
    def ops(self) -> list[Op]:
        """Gathers the rows into ops, and leaves out an op whose rows are all hidden."""
        whole = ((name, dict(rows)) for name, rows in groupby(self.all_rows.items(), lambda row: op_of(row[0])))
        ops = (Op(name, {case: rows[case] for case in rows if case in self.rows}, rows) for name, rows in whole)
        return [op for op in ops if op.rows]

    @property
    def heads(self) -> list[tuple[str, int]]:
        """Gives each SoC or SDK that heads the table, with how many columns it spans."""
        return list(Counter(getattr(column, self.across) for column in self.columns).items())

    @cached_property
    def gaps(self) -> list[bool]:
        """Tells for each column whether a gap stands before it: the first under each head, where heads span several."""
        return [at == 0 and len(self.heads) < len(self.columns) for _, span in self.heads for at in range(span)]

    def details(self, column: Column) -> list[str]:
        """Gives the words that tell a column from others under the same head, or else its recipe."""
        words = column._asdict() | {"run_on": "phones" if column.run_on == RunOn.DEVICE else "host"}
        return [words[name] for name in varied_fields(self.columns) if name != self.across] or [column.recipe]

    @property
    def verdicts(self) -> list[Verdict]:
        """Lists the verdicts that occur, best first."""
        return Verdict.best_first({cell.verdict for cells in self.rows.values() for cell in cells if cell})

    def counts(self, at: int) -> Counter[Verdict]:
        """Counts the verdicts in the column with this index, over all cases of the ops that are shown."""
        return Counter(cell.verdict for op in self.ops for cells in op.all_rows.values() if (cell := cells[at]))


def recipe_order(recipe: str) -> tuple[bool, tuple[int, ...], str]:
    """Gives a key that sorts recipes with floating point first, and then by their bits."""
    return not recipe.startswith("fp"), version_order(recipe.partition("[")[0]), recipe


_UNDER_A_HEAD: Across = {"recipe": recipe_order, "build": str, "run_on": lambda run_on: run_on == RunOn.DEVICE}
_ACROSS: dict[str, Across] = {
    "soc": {"soc": soc_order, "sdk": version_order, **_UNDER_A_HEAD},
    "sdk": {"sdk": version_order, "soc": soc_order, **_UNDER_A_HEAD},
}
