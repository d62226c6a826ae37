"""Pairs the results that stand for phones' cells with the emulator's."""

from collections.abc import Iterator

from sqlalchemy import select

from hexrig.agreement import Agreement
from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.errors import InputError
from hexrig.observation import Executor
from hexrig.reports.emulator_agreement import Pair, agreement_of
from hexrig_service.results import known_issues, standings
from hexrig_service.results.outcomes import CONCLUSIVE
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema.change_tables import outcomes

KINDS = ("soc", "sdk", "build")


def agreement(tx: Transaction, selector: Selector) -> Agreement:
    """Tells where phones and the emulator disagree, among the latest results that a selector picks."""
    if selector.labels or selector.terms.keys() - KINDS:
        raise InputError(f"the results of two executors can be selected only by {', '.join(KINDS)}", "select")
    on_phones = list(_ran(tx, selector, Executor.DEVICE, Executor.VIRTUAL))
    emulated = {key: cell for cell, key in _ran(tx, selector, Executor.EMULATOR)} if on_phones else {}
    return agreement_of(Pair(cell, emulated.get(key)) for cell, key in on_phones)


def _ran(tx: Transaction, selector: Selector, *executors: Executor) -> Iterator[tuple[Standing, tuple[str, ...]]]:
    """Yields the executors' standings, each with all that must be equal for another executor's to be like it."""
    which = (outcomes.c.is_standing, outcomes.c.executor.in_(executors), outcomes.c.verdict.in_(CONCLUSIVE))
    rows = tx.all(select(outcomes.c.conditions, *standings.COLUMNS).where(*which, *standings.conditions(tx, selector)))
    cells = standings.from_rows((row[1:] for row in rows), known_issues.matchers(tx, {row.job_id for row in rows}))
    for row, cell in zip(rows, cells, strict=True):
        yield cell, (cell.case, cell.recipe, cell.soc, cell.build, cell.sdk, row.conditions)
