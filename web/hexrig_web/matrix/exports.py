"""Exports the matrix as CSV and as Markdown."""

from collections.abc import Iterable

from hexrig.compare.standing import Standing
from hexrig.reports import markdown
from hexrig.reports.spreadsheet import csv_text
from hexrig_web import words
from hexrig_web.matrix.support_matrix import SupportMatrix

CSV_FIELDS = ("case", "recipe", "soc", "sdk", "build", "run_on", "executor", "verdict", "sqnr_db", "signature", "flaky")


def as_csv(matrix: SupportMatrix, origin: str) -> str:
    """Writes a row for each result, with the address of its page under `origin`."""
    return cells_csv((cell for cells in matrix.rows.values() for cell in cells if cell), origin)


def cells_csv(cells: Iterable[Standing], origin: str) -> str:
    """Does the same for any results."""
    rows = (
        [*(getattr(cell, name) for name in CSV_FIELDS), bool(cell.known_issue), f"{origin}/ui/results/{cell.id}"]
        for cell in cells
    )
    return csv_text([*CSV_FIELDS, "known_issue", "url"], rows)


def as_markdown(matrix: SupportMatrix) -> str:
    """Writes a table with a row for each case and a column for each target."""
    titles = (f"{each.soc}, SDK {each.sdk}, {each.recipe}, build {each.build}" for each in matrix.columns)
    rows = ([markdown.code(case), *map(_in_words, cells)] for case, cells in matrix.rows.items())
    return markdown.table(["Case", *map(markdown.escape, titles)], rows) + "\n"


def _in_words(cell: Standing | None) -> str:
    return f"{words.spaced(cell.verdict)}, {words.place(cell.executor)}" if cell else "no result"
