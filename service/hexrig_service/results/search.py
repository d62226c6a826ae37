"""Finds the results that meet a filter, across jobs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice

from sqlalchemy import select

from hexrig.case import OpCase
from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.errors import LabError
from hexrig.graph import Graph, op_matches
from hexrig.inputs.search import Search
from hexrig.reports.matrix import op_of
from hexrig.result import Result
from hexrig.result_filter import ResultFilter
from hexrig_catalogue.catalogue import find_cases, suite_named
from hexrig_service.results import cell_facts, known_issues, results, standings
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema.change_tables import outcomes

RESULTS_AT_ONCE = 1000


def matching_ids(
    tx: Transaction, store: ArtifactStore, selector: Selector, which: ResultFilter, after: int = 0
) -> Iterator[int]:
    """Yields the ids of the results that meet a filter, in order, from the one after the id `after`.

    `selector` is the filter's own, resolved.
    """
    patterns = [each.strip() for each in which.case]
    suites = {case.definition.id for each in patterns if suite_named(each) is not None for case in find_cases(each)}
    verdicts, ops, search = set(which.verdicts), _Ops(tx, store, which.op), Search(which.search)

    @cache
    def is_named(case: str) -> bool:
        return not patterns or case in suites or any(case == each or fnmatchcase(case, each) for each in patterns)

    for cells in _all_runs(tx, selector, which, after) if which.all_runs else _latest(tx, selector, after):
        kept = [
            cell
            for cell in cells
            if cell.verdict in verdicts
            and is_named(cell.case)
            and cell.is_found_by(search)
            and (not which.precision or cell.recipe.partition("[")[0] in which.precision)
        ]
        yield from (cell.id for cell in ops.among(kept))


def in_full(tx: Transaction, ids: Iterator[int]) -> Iterator[Result]:
    """Reads the results with these ids, a thousand at a time."""
    while some := list(islice(ids, RESULTS_AT_ONCE)):
        yield from results.by_ids(tx, some).values()


def _latest(tx: Transaction, selector: Selector, after: int) -> Iterator[list[Standing]]:
    cells = sorted((cell for cell in standings.picked(tx, selector) if cell.id > after), key=lambda cell: cell.id)
    return (cells[start : start + RESULTS_AT_ONCE] for start in range(0, len(cells), RESULTS_AT_ONCE))


def _all_runs(tx: Transaction, selector: Selector, which: ResultFilter, after: int) -> Iterator[list[Standing]]:
    fitting = [*standings.conditions(tx, selector, with_aside=True), outcomes.c.verdict.in_(which.verdicts)]
    query = select(*standings.COLUMNS).where(*fitting).order_by(outcomes.c.result_id).limit(standings.IDS_AT_ONCE)
    while rows := tx.all(query.where(outcomes.c.result_id > after)):
        yield standings.from_rows(rows, known_issues.matchers(tx, {row.job_id for row in rows}))
        after = rows[-1].result_id


class _Ops:
    """Tells which cases hold any of some ops. It reads each definition's ops once."""

    def __init__(self, tx: Transaction, store: ArtifactStore, names: Sequence[str]) -> None:
        self._tx = tx
        self._store = store
        self._names = [_spelled(name).removeprefix("torch.ops.") for name in names]
        self._holds: dict[str, bool] = {}

    def among(self, cells: list[Standing]) -> list[Standing]:
        if not self._names:
            return cells
        unread = cells
        # A cell that failed before its export has no graph, though another of its case may have.
        while tried := {cell.case_digest: cell.id for cell in unread if cell.case_digest not in self._holds}:
            self._read(tried)
            unread = [cell for cell in unread if tried.get(cell.case_digest, cell.id) != cell.id]
        return [cell for cell in cells if self._holds.get(cell.case_digest) or self._is_listed_under(cell.case)]

    def _is_listed_under(self, case: str) -> bool:
        return case.startswith("op/") and _spelled(op_of(case).removeprefix("op/")) in self._names

    def _read(self, cell_by_digest: dict[str, int]) -> None:
        cells = cell_facts.cells_by_id(self._tx, cell_by_digest.values())
        for digest, cell_id in cell_by_digest.items():
            case = cells[cell_id].case
            ops = {call.op for call in case.calls} if isinstance(case, OpCase) else self._exported(cell_id)
            if ops is not None:
                self._holds[digest] = any(op_matches(name, _spelled(op)) for name in self._names for op in ops)

    def _exported(self, cell_id: int) -> set[str] | None:
        compiled = cell_facts.compile_observations(self._tx, [cell_id]).get(cell_id)
        if compiled and compiled.exported_graph:
            with suppress(LabError):
                graph = Graph.model_validate_json(self._store.read(compiled.exported_graph))
                return {node.op for node in graph.nodes if "." in node.op}
        return None


def _spelled(op: str) -> str:
    return op.strip().lower().replace("-", "_")
