"""Prepares groups of failures for pages, each with one result as its example."""

from collections.abc import Sequence
from typing import NamedTuple

from hexrig.compare.standing import FailureGroup, Standing
from hexrig.reports import markdown
from hexrig.result import Result
from hexrig_service.results import results
from hexrig_service.store.database import Transaction


class Cause(NamedTuple):
    """The failures that share a signature, with the result whose summary is shown for all of them."""

    group: FailureGroup
    example: Result
    cases: list[Standing]
    """One cell of each case."""


def causes(tx: Transaction, groups: Sequence[FailureGroup]) -> list[Cause]:
    """Picks each group's example. A failure without a known issue comes first, and then a new one."""
    ordered = [sorted(group.cells, key=_most_pressing_first) for group in groups]
    examples = results.by_ids(tx, [cells[0].id for cells in ordered])
    return [
        Cause(group, examples[cells[0].id], _one_of_each_case(cells))
        for group, cells in zip(groups, ordered, strict=True)
    ]


def causes_markdown(found: Sequence[Cause]) -> str:
    """Writes a table with a row for each cause."""
    rows = (
        [
            markdown.escape(example.summary),
            group.verdict,
            f"{len(group.cells):,}",
            ", ".join(markdown.code(cell.case) for cell in cases),
            *(", ".join(sorted({getattr(cell, name) for cell in group.cells})) for name in ("precision", "soc", "sdk")),
        ]
        for group, example, cases in found
    )
    return markdown.table(["Cause", "Verdict", "Cells", "Cases", "Precisions", "SoCs", "SDKs"], rows) + "\n"


def _most_pressing_first(cell: Standing) -> tuple[bool, bool, str, int]:
    return bool(cell.known_issue), not cell.is_new, cell.case, -cell.id


def _one_of_each_case(cells: list[Standing]) -> list[Standing]:
    firsts: dict[str, Standing] = {}
    for cell in cells:
        firsts.setdefault(cell.case, cell)
    return list(firsts.values())
