"""Reads results: a job's, one cell's with its attempts, or the latest that a selector picks."""

import json
from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Select, case, exists, func, select

from hexrig.attempt import Attempt
from hexrig.errors import NotFoundError
from hexrig.observation import Executor
from hexrig.result import Result, RunOn, Verdict
from hexrig.selector import Selector
from hexrig_service.cell_facts import parsed_recipe
from hexrig_service.database import AnyRow, Transaction, as_datetime
from hexrig_service.schema import (
    attempts,
    batches,
    builds,
    cases,
    cells,
    jobs,
    labels,
    leases,
    observations,
    recipes,
)

_SOURCE = cells.join(batches).join(cases).join(recipes).join(builds).join(jobs, jobs.c.id == cells.c.job_id)
_RESULTS: Select[Any] = (
    select(
        cells,
        batches.c.build,
        jobs.c.public_id,
        cases.c.name.label("case"),
        cases.c.digest,
        recipes.c.key,
        recipes.c.definition,
    )
    .select_from(_SOURCE)
    .where(cells.c.verdict.is_not(None))
    .order_by(cells.c.id)
)


def _result(row: AnyRow) -> Result:
    recipe = parsed_recipe(row.definition)
    identity = {
        "id": row.id,
        "job": row.public_id,
        "case": row.case,
        "case_digest": row.digest,
        "precision": recipe.precision,
        "recipe": row.key,
        "options": recipe.options,
        "soc": row.soc,
        "build": row.build,
        "sdk": row.sdk,
        "runtime_sdk": row.runtime_sdk,
        "run_on": row.run_on,
        "reused": row.reused,
        "finished_at": as_datetime(row.finished_at),
    }
    return Result.model_validate(json.loads(row.judgement) | identity)


def of_job(tx: Transaction, job_id: int, after: int = 0, limit: int | None = None) -> list[Result]:
    return [_result(row) for row in tx.all(_RESULTS.where(cells.c.job_id == job_id, cells.c.id > after).limit(limit))]


def by_id(tx: Transaction, cell_id: int) -> Result:
    if (row := tx.first(_RESULTS.where(cells.c.id == cell_id))) is None:
        raise NotFoundError(f"there is no result {cell_id}")
    return _result(row)


def attempts_of(tx: Transaction, cell_id: int) -> list[Attempt]:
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


def has_any(tx: Transaction, selector: Selector) -> bool:
    return tx.first(_RESULTS.where(*_conditions(selector)).order_by(None).limit(1)) is not None


def latest(tx: Transaction, selector: Selector, until: float | None = None) -> list[Result]:
    """Each picked cell's latest result for its case's latest definition; a conclusive one if there is any."""
    cell = [
        cases.c.name,
        batches.c.recipe,
        batches.c.build,
        cells.c.soc,
        cells.c.sdk,
        cells.c.runtime_sdk,
        cells.c.run_on,
    ]
    newest_first = [cells.c.finished_at.desc(), cells.c.id.desc()]
    picked = (
        select(
            *cell,
            cells.c.id,
            cells.c.finished_at,
            cases.c.digest,
            func.first_value(cases.c.digest).over(partition_by=cell, order_by=newest_first).label("latest_digest"),
            case((cells.c.verdict.in_((Verdict.INFRA_ERROR, Verdict.INVALID)), 1), else_=0).label("inconclusive"),
        )
        .select_from(_SOURCE)
        .where(cells.c.verdict.is_not(None), *_conditions(selector))
        .where(*([] if until is None else [cells.c.finished_at <= until]))
        .subquery()
    )
    rank = func.row_number().over(
        partition_by=[picked.c[column.name] for column in cell],
        order_by=[picked.c.inconclusive, picked.c.finished_at.desc(), picked.c.id.desc()],
    )
    ranked = select(picked.c.id, rank.label("rank")).where(picked.c.digest == picked.c.latest_digest).subquery()
    return [
        _result(row) for row in tx.all(_RESULTS.where(cells.c.id.in_(select(ranked.c.id).where(ranked.c.rank == 1))))
    ]


def _conditions(selector: Selector) -> Iterator[ColumnElement[bool]]:
    terms = selector.terms
    columns = {"sdk": cells.c.sdk, "soc": cells.c.soc, "build": batches.c.build, "job": jobs.c.public_id}
    yield from (column == terms[kind] for kind, column in columns.items() if kind in terms)
    if executor := terms.get("executor"):
        # A cell that failed to compile never reached its executor, yet belongs with those that did.
        run_on = RunOn.DEVICE if executor == Executor.VIRTUAL else executor
        yield (cells.c.run_on == run_on) & cells.c.executor.in_((executor, Executor.NONE))
    for key, value in selector.labels.items():
        yield exists().where(labels.c.job_id == cells.c.job_id, labels.c.key == key, labels.c.value == value)
    if "build" not in terms and "job" not in terms:
        yield builds.c.kind == "release"
    if "job" not in terms:
        # No term tells these from the cells that ran on their own SDK.
        yield cells.c.runtime_sdk == cells.c.sdk
