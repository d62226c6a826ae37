"""A view of the matrix, as its address gives it: which results, which rows, and which ops are open."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Literal, NamedTuple

from markupsafe import Markup

from hexrig.compare.standing import Standing
from hexrig.reports.matrix import Column
from hexrig.result import Verdict
from hexrig_web.matrix.cell_query import ALL, CellQuery
from hexrig_web.matrix.cells import case_cells, op_cells
from hexrig_web.matrix.support_matrix import Op, SupportMatrix

MAX_ROWS_OPEN = 60
"""A matrix with no more cases than this starts with its ops open."""
MAX_ROOMY_COLUMNS = 8
MAX_DRAWN_ROWS = 1500
MAX_DRAWN_CELLS = 9000


class MatrixQuery(CellQuery):
    """The query of a matrix page's address: its filters, and which ops are open."""

    across: Literal["soc", "sdk", ""] = ""
    verdict: Verdict | Literal["failing", "unanswered", ""] = ""
    new: bool = False
    untriaged: bool = False
    differ: bool = False
    ops: Literal["open", "closed", ""] = ""
    toggled: list[str] = []
    """The ops that are the other way than `ops` says."""

    def address_across(self, path: str, across: str) -> str:
        """Gives the address of the tab with all SoCs, or all SDKs, as columns. A choice of the other kind stays."""
        other = "sdk" if across == "soc" else "soc"
        kept = getattr(self, other)
        return self.address(path, across=across, **{across: "", other: "" if kept == ALL else kept})

    def keeps(self, case: str, cells: list[Standing]) -> bool:
        """Tells whether a row is shown. It stays whole if one of its cells meets every filter."""
        return (not self.differ or _differs(cells, self.across or "soc")) and any(map(self._meets, cells))

    def _meets(self, cell: Standing) -> bool:
        wants_failure = self.verdict == "failing" or self.new or self.untriaged
        return (
            (not wants_failure or cell.verdict.is_failure)
            and self.verdict in ("", cell.verdict, "failing" if cell.verdict.is_conclusive else "unanswered")
            and (not self.new or cell.is_new)
            and not (self.untriaged and cell.known_issue)
            and cell.is_found_by(self.search)
        )


def _differs(cells: list[Standing], across: str) -> bool:
    """Tells whether two cells that are alike but for their SoC, or their SDK, have different answers.

    A cell without an answer differs from none, and one that was only compiled is set against none that ran.
    """
    alike = attrgetter(*(name for name in Column._fields if name != across))
    answers = {(alike(cell), cell.verdict) for cell in cells if cell.verdict.is_conclusive}
    return len(answers) > len({others for others, _ in answers})


class Row(NamedTuple):
    """A row as the template draws it: its name in three parts, and its cells as HTML."""

    folder: str
    name: str
    rest: str
    """After the name, which is the part that stands out."""
    cells: Markup


class Section(NamedTuple):
    """An op's rows. An op with one case has no row of its own, and no `toggle`."""

    head: Row
    toggle: str | None
    cases: str
    """How many it has, and how many of those the filters keep."""
    rows: list[Row]


@dataclass(frozen=True)
class MatrixView:
    """A matrix as the page at `path` shows it for one query."""

    matrix: SupportMatrix
    query: MatrixQuery
    path: str

    @property
    def is_compact(self) -> bool:
        """Tells whether there are so many columns that cells leave out their verdict's name."""
        return len(self.matrix.columns) > MAX_ROOMY_COLUMNS

    @property
    def is_open(self) -> bool:
        """Tells whether ops show their cases, apart from those that were toggled."""
        return self.query.ops == "open" if self.query.ops else len(self.matrix.rows) <= MAX_ROWS_OPEN

    @property
    def page_size(self) -> int:
        """Gives how many rows a page draws."""
        return max(1, min(MAX_DRAWN_ROWS, MAX_DRAWN_CELLS // max(1, len(self.matrix.columns))))

    @cached_property
    def row_count(self) -> int:
        """Counts the rows of all pages."""
        return sum(1 + len(self._cases_drawn(op)) for op in self.matrix.ops)

    @property
    def start(self) -> int:
        """Gives the first row of this page. Closing an op may have left the address's own beyond the end."""
        return self.query.cursor if self.query.cursor < self.row_count else 0

    def address_from(self, row: int) -> str:
        """Gives the address of the page that starts at a row."""
        return self.query.address(self.path, cursor=max(row, 0))

    def sections(self) -> Iterator[Section]:
        """Yields the rows of each op on this page. A closed op has only the row that sums it up."""
        at, end = 0, self.start + self.page_size
        for op in self.matrix.ops:
            cases = self._cases_drawn(op)
            if at >= end:
                return
            if at + len(cases) >= self.start:
                yield self._section(op, list(islice(cases, max(self.start - at - 1, 0), end - at - 1)))
            at += 1 + len(cases)

    def _cases_drawn(self, op: Op) -> Collection[str]:
        return op.rows if len(op.all_rows) > 1 and self.is_open != (op.name in self._toggled) else ()

    @cached_property
    def _toggled(self) -> set[str]:
        return set(self.query.toggled)

    def _section(self, op: Op, cases: list[str]) -> Section:
        gaps, is_compact = self.matrix.gaps, self.is_compact
        if len(op.all_rows) == 1:
            ((case, cells),) = op.rows.items()
            name = op.name if "/" in op.name else case
            return Section(
                Row(*_split(name), case.removeprefix(name), case_cells(cells, gaps, is_compact)), None, "", []
            )
        toggle = self.query.address(self.path, toggled=sorted(self._toggled ^ {op.name}), cursor=self.start)
        rows = [Row(*_split(case), "", case_cells(op.rows[case], gaps, is_compact)) for case in cases]
        count = f"{len(op.rows)} of " * (len(op.rows) < len(op.all_rows)) + str(len(op.all_rows))
        return Section(Row(*_split(op.name), "", op_cells(op, gaps, toggle)), toggle, count, rows)


def _split(name: str) -> tuple[str, str]:
    folder, slash, last = name.rpartition("/")
    return (folder + slash, last) if last else ("", name)
