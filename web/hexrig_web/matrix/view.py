"""A view of the matrix, as its address gives it: which results, which rows, and which ops are open."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from markupsafe import Markup
from pydantic import BaseModel, Field

from hexrig.compare.standing import Standing
from hexrig.observation import Executor
from hexrig.result import Verdict
from hexrig_web.matrix.cells import case_cells, op_cells
from hexrig_web.matrix.support_matrix import SupportMatrix
from hexrig_web.rendering import link

ALL = "all"
MAX_ROWS_OPEN = 60
"""A matrix with no more cases than this starts with its ops open."""
MAX_ROOMY_COLUMNS = 8


class MatrixQuery(BaseModel):
    """The query of a matrix page's address: its filters, and which ops are open."""

    across: Literal["soc", "sdk", ""] = ""
    sdk: str = ""
    soc: str = ""
    precision: str = ""
    select: str = Field("", max_length=2000)
    executor: Executor | Literal[""] = ""
    q: str = Field("", max_length=200)
    verdict: Verdict | Literal["failing", ""] = ""
    new: bool = False
    untriaged: bool = False
    differ: bool = False
    ops: Literal["open", "closed", ""] = ""
    toggled: list[str] = []
    """The ops that are the other way than `ops` says."""

    def address(self, path: str, **changes: object) -> str:
        """Gives the address of this view, with some of its fields changed."""
        values = self.model_dump(mode="json") | changes
        return link(path, **{name: 1 if value is True else value for name, value in values.items()})

    def keeps(self, case: str, cells: list[Standing]) -> bool:
        """Tells whether a row is shown. It stays whole if one of its cells meets every filter."""
        if self.q and not all(_has_word(case.casefold(), word) for word in self.q.casefold().split()):
            return False
        if self.differ and len({cell.verdict for cell in cells}) < 2:
            return False
        return any(map(self._meets, cells))

    def _meets(self, cell: Standing) -> bool:
        wants_failure = self.verdict == "failing" or self.new or self.untriaged
        return (
            (not wants_failure or cell.verdict.is_failure)
            and self.verdict in ("", "failing", cell.verdict)
            and (not self.new or cell.is_new)
            and not (self.untriaged and cell.known_issue)
        )


def _has_word(case: str, word: str) -> bool:
    """Tells whether a word of a search fits a case's id. `aten.mean.dim`, as a log has it, finds `op/mean/…`."""
    wanted = word.split(".")[1] if word.startswith("aten.") else word
    return wanted.replace("_", "-") in case.replace("_", "-") or ("*" in word and fnmatchcase(case, word))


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
    cases: int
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

    def sections(self) -> Iterator[Section]:
        """Yields each op's rows. A closed op has only the row that sums it up."""
        gaps = self.matrix.gaps
        toggled, is_open, is_compact = set(self.query.toggled), self.is_open, self.is_compact
        for op in self.matrix.ops:
            if len(op.rows) == 1:
                ((case, cells),) = op.rows.items()
                name = op.name if "/" in op.name else case
                yield Section(
                    Row(*_split(name), case.removeprefix(name), case_cells(cells, gaps, is_compact)), None, 1, []
                )
                continue
            toggle = self.query.address(self.path, toggled=sorted(toggled ^ {op.name}))
            shown = op.rows if is_open != (op.name in toggled) else {}
            rows = [Row(*_split(case), "", case_cells(cells, gaps, is_compact)) for case, cells in shown.items()]
            yield Section(Row(*_split(op.name), "", op_cells(op, gaps, toggle)), toggle, len(op.rows), rows)


def _split(name: str) -> tuple[str, str]:
    folder, slash, last = name.rpartition("/")
    return (folder + slash, last) if last else ("", name)
