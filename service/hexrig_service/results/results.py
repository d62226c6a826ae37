"""Reads results: a job's, one cell's with its attempts, or the latest that a selector picks."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Select, select

from hexrig.attempt import Attempt
from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.selector import Selector
from hexrig.compare.standing import Standing
from hexrig.errors import NotFoundError
from hexrig.result import Result
from hexrig_service.results import known_issues, standings
from hexrig_service.results.cell_facts import parsed_recipe
from hexrig_service.store.database import AnyRow, Transaction, as_datetime
from hexrig_service.store.schema import attempts, cells, jobs, leases, observations, recipes
from hexrig_service.store.schema.change_tables import outcomes

_RESULTS: Select[Any] = (
    select(
        *standings.COLUMNS,
        outcomes.c.reused,
        outcomes.c.finished_at,
        outcomes.c.phone_model,
        cells.c.judgement,
        jobs.c.public_id,
        recipes.c.definition,
    )
    .select_from(
        outcomes.join(cells)
        .join(jobs, jobs.c.id == outcomes.c.job_id)
        .join(recipes, recipes.c.key == outcomes.c.recipe)
    )
    .order_by(outcomes.c.result_id)
)


def _results(tx: Transaction, rows: Sequence[AnyRow]) -> list[Result]:
    matchers = known_issues.matchers(tx, {row.job_id for row in rows})
    narrow = standings.from_rows((row[: len(standings.COLUMNS)] for row in rows), matchers)
    return [_result(row, cell, matchers[row.job_id]) for row, cell in zip(rows, narrow, strict=True)]


def _result(row: AnyRow, cell: Standing, issues: IssueMatcher) -> Result:
    recipe = parsed_recipe(row.definition)
    identity = {
        "job": row.public_id,
        "precision": recipe.precision,
        "options": recipe.options,
        "reused": row.reused,
        "finished_at": as_datetime(row.finished_at),
        "phone_model": row.phone_model,
        "passes_despite": issues.outdated_by(cell),
    }
    return Result.model_validate(json.loads(row.judgement) | cell._asdict() | identity)


def of_job(tx: Transaction, job_id: int, after: int = 0, limit: int | None = None) -> list[Result]:
    """Lists a job's results in the order of their ids, from the one after the id `after`."""
    return _results(tx, tx.all(_RESULTS.where(outcomes.c.job_id == job_id, outcomes.c.result_id > after).limit(limit)))


def ids_of_job(tx: Transaction, job_id: int) -> Sequence[int]:
    """Lists the ids of a job's results, in order."""
    return tx.run(select(outcomes.c.result_id).filter_by(job_id=job_id).order_by(outcomes.c.result_id)).scalars().all()


def by_ids(tx: Transaction, ids: Iterable[int]) -> dict[int, Result]:
    """Gives the results with these ids, by id. An id without a result is left out."""
    return {result.id: result for result in _results(tx, standings.with_ids(tx, _RESULTS, ids))}


def by_id(tx: Transaction, cell_id: int) -> Result:
    """Gives the result with this id, which is also its cell's, or raises NotFoundError."""
    if (result := by_ids(tx, [cell_id]).get(cell_id)) is None:
        raise NotFoundError(f"there is no result {cell_id}")
    return result


def attempts_of(tx: Transaction, cell_id: int) -> list[Attempt]:
    """Lists the attempts at a cell's steps with their observations, oldest first."""
    rows = tx.all(
        select(attempts, leases.c.holder, observations.c.facts)
        .select_from(attempts.join(leases).outerjoin(observations))
        .where(attempts.c.cell_id == cell_id)
        .order_by(attempts.c.id)
    )
    return [
        Attempt.model_validate(
            row._asdict()
            | {
                "step": row.kind,
                "observation": json.loads(row.facts or "null"),
                "ended_at": as_datetime(row.ended_at),
            }
        )
        for row in rows
    ]


def latest(tx: Transaction, selector: Selector, until: float | None = None) -> list[Result]:
    """Lists the results that a selector picks, in full. `standings.picked` gives the same ones more cheaply."""
    return list(by_ids(tx, (cell.id for cell in standings.picked(tx, selector, until))).values())
