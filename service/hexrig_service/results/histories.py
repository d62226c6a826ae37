"""Reads a cell's history over SDKs and time."""

from collections import defaultdict
from collections.abc import Mapping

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
from hexrig_service.results import known_issues, results, standings
from hexrig_service.results.outcomes import CONCLUSIVE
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
    # Some cells, such as a pull request's or one that ran on another SDK, are picked only by their job.
    is_apart = result.runtime_sdk != result.sdk or borrows_built_in_id(result.case, result.case_digest)
    for selector in [*([] if is_apart else [Selector(terms)]), Selector(terms | {"job": result.job})]:
        for history in _histories(tx, result.case, selector, result.precision, runs):
            if history.recipe == result.recipe:
                return history
    raise NotFoundError(f"the result {result_id} has no history")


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
    experiments = _experiments(tx, case, selector, cells)
    for cell in experiments:
        cells[_key(cell)].append(cell)

    age = func.row_number().over(
        partition_by=[outcomes.c[name] for name in (*OVER_SDKS, "sdk")],
        order_by=[outcomes.c.finished_at.desc(), outcomes.c.result_id.desc()],
    )
    all_runs = (
        select(outcomes, jobs.c.public_id, age.label("age"))
        .select_from(outcomes.join(jobs))
        .where(outcomes.c.case == case, outcomes.c.recipe.in_({each[0].recipe for each in cells.values()}))
        .where(*standings.conditions(tx, selector, with_experiments=True))
        .subquery()
    )
    runs: defaultdict[tuple[str, ...], defaultdict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for row in tx.all(select(all_runs).where(all_runs.c.age <= limit).order_by(all_runs.c.age)):
        facts = {"result": row.result_id, "job": row.public_id, "finished_at": as_datetime(row.finished_at)}
        runs[_key(row)][row.sdk].append(Run.model_validate(row._asdict() | facts | {"metrics": metrics_in(row.traits)}))
    found = [history_of(cells[key], runs[key], {cell.id for cell in experiments}) for key in cells]
    return sorted(found, key=lambda each: (each.recipe, soc_order(each.soc), each.build, each.run_on))


def _experiments(
    tx: Transaction, case: str, selector: Selector, cells: Mapping[tuple[str, ...], list[Standing]]
) -> list[Standing]:
    """Lists what triages and hunts have seen of these cells, as they are defined, under SDKs that no job has tried."""
    is_tried = (outcomes.c.case == case, outcomes.c.is_experiment, outcomes.c.verdict.in_(CONCLUSIVE))
    query = select(*standings.COLUMNS).where(*is_tried, *standings.conditions(tx, selector, with_experiments=True))
    rows = tx.all(query.order_by(outcomes.c.result_id))
    latest = {}
    for cell in standings.from_rows(rows, known_issues.matchers(tx, {row.job_id for row in rows})):
        others = cells.get(_key(cell), [])
        if any(each.case_digest == cell.case_digest for each in others) and all(
            each.sdk != cell.sdk for each in others
        ):
            latest[_key(cell), cell.sdk] = cell
    return list(latest.values())


def _key(cell: Standing | AnyRow) -> tuple[str, ...]:
    return tuple(getattr(cell, name) for name in OVER_SDKS)
