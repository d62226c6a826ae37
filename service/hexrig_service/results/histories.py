"""Reads a cell's history over SDKs and time."""

from collections import defaultdict

from sqlalchemy import func, select

from hexrig.cell import CellKey, RunOn
from hexrig.compare.history_rules import history_of
from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.compare.traits import metrics_in
from hexrig.errors import InputError, NotFoundError, unknown_value
from hexrig.history import CellHistory, Run
from hexrig.observation import Executor
from hexrig.values.socs import soc_order
from hexrig_catalogue.catalogue import borrows_built_in_id
from hexrig_service.results import results, standings
from hexrig_service.store.database import AnyRow, Transaction, as_datetime
from hexrig_service.store.schema import jobs
from hexrig_service.store.schema.change_tables import outcomes

DEFAULT_RUNS = 30
OVER_SDKS = [name for name in CellKey._fields if name not in ("case", "sdk", "runtime_sdk")]
"""What tells the histories of one case apart."""


def of_result(tx: Transaction, result_id: int, runs: int = DEFAULT_RUNS) -> CellHistory:
    """Gives the history of a result's cell, with at most `runs` of the latest runs for each SDK."""
    result = results.by_id(tx, result_id)
    executor = Executor.VIRTUAL if result.executor is Executor.VIRTUAL else RunOn(result.run_on)
    terms = {"soc": result.soc, "build": result.build, "executor": executor.value}
    if result.runtime_sdk != result.sdk or borrows_built_in_id(result.case, result.case_digest):
        # Such a cell is picked only by its job.
        terms["job"] = result.job
    found = _histories(tx, result.case, Selector(terms), result.precision, runs)
    if (history := next((each for each in found if each.recipe == result.recipe), None)) is None:
        raise NotFoundError(f"the result {result_id} has no history")
    return history


def of_case(
    tx: Transaction, case: str, selector: Selector | None = None, precision: str | None = None, runs: int = DEFAULT_RUNS
) -> list[CellHistory]:
    """Lists the histories of a case's cells that fit a selector and a precision. It is an error if none does."""
    if found := _histories(tx, case, selector or Selector(), precision, runs):
        return found
    names = tx.run(select(outcomes.c.case).where(outcomes.c.is_standing).distinct()).scalars().all()
    if case not in names:
        raise NotFoundError(unknown_value("case with results", case, names))
    raise InputError(f"{case} has results, but none for these choices; a build that is no release must be named")


def _histories(tx: Transaction, case: str, selector: Selector, precision: str | None, limit: int) -> list[CellHistory]:
    cells: defaultdict[tuple[str, ...], list[Standing]] = defaultdict(list)
    for cell in standings.picked(tx, selector, precision=precision, cases=[case]):
        cells[_key(cell)].append(cell)

    age = func.row_number().over(
        partition_by=[outcomes.c[name] for name in (*OVER_SDKS, "sdk")],
        order_by=[outcomes.c.finished_at.desc(), outcomes.c.result_id.desc()],
    )
    all_runs = (
        select(outcomes, jobs.c.public_id, age.label("age"))
        .select_from(outcomes.join(jobs))
        .where(outcomes.c.case == case, outcomes.c.recipe.in_({each[0].recipe for each in cells.values()}))
        .where(*standings.conditions(tx, selector))
        .subquery()
    )
    runs: defaultdict[tuple[str, ...], defaultdict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for row in tx.all(select(all_runs).where(all_runs.c.age <= limit).order_by(all_runs.c.age)):
        facts = {"result": row.result_id, "job": row.public_id, "finished_at": as_datetime(row.finished_at)}
        runs[_key(row)][row.sdk].append(Run.model_validate(row._asdict() | facts | {"metrics": metrics_in(row.traits)}))
    found = [history_of(cells[key], runs[key]) for key in cells]
    return sorted(found, key=lambda each: (each.recipe, soc_order(each.soc), each.build, each.run_on))


def _key(cell: Standing | AnyRow) -> tuple[str, ...]:
    return tuple(getattr(cell, name) for name in OVER_SDKS)
