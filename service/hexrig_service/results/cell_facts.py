"""What the service looks up to hand out or judge a cell."""

import logging
from collections.abc import Iterable
from functools import lru_cache

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from hexrig.case import Case, Expectation
from hexrig.judging.judge import infra_error, judge
from hexrig.observation import CompileObservation, ExecuteObservation
from hexrig.recipe import Recipe
from hexrig.result import Judgement
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import batches, cases, cells, observations, recipes, steps

log = logging.getLogger(__name__)

_CASE = TypeAdapter[Case](Case)
_CELLS = (
    select(
        cells,
        batches.c.build,
        batches.c.recipe,
        recipes.c.definition.label("recipe_definition"),
        cases.c.name.label("case"),
        cases.c.program_digest,
        cases.c.definition.label("case_definition"),
    )
    .select_from(cells.join(batches).join(cases).join(recipes))
    .where(cells.c.id.in_(bindparam("cells", expanding=True)))
    .order_by(cells.c.id)
)
_COMPILED = (
    select(steps.c.cell_id, observations.c.facts)
    .select_from(steps.join(observations))
    .where(steps.c.kind == "compile", steps.c.cell_id.in_(bindparam("cells", expanding=True)))
)


def cells_by_id(tx: Transaction, cell_ids: Iterable[int]) -> dict[int, AnyRow]:
    return {row.id: row for row in tx.all(_CELLS, {"cells": list(cell_ids)})}


def compile_observations(tx: Transaction, cell_ids: Iterable[int]) -> dict[int, CompileObservation]:
    rows = tx.all(_COMPILED, {"cells": list(cell_ids)})
    return {row.cell_id: CompileObservation.model_validate_json(row.facts) for row in rows}


@lru_cache(maxsize=64)
def parsed_case(definition: str) -> Case:
    return _CASE.validate_json(definition)


@lru_cache(maxsize=256)
def parsed_recipe(definition: str) -> Recipe:
    return Recipe.model_validate_json(definition)


def judge_cell(
    store: ArtifactStore, cell: AnyRow, compiled: CompileObservation, executed: ExecuteObservation | None
) -> Judgement:
    expect = parsed_case(cell.case_definition).expect or Expectation()
    try:
        return judge(parsed_recipe(cell.recipe_definition).precision, cell.soc, expect, compiled, executed, store.read)
    except Exception as error:
        # Observations come from other machines. The job must end whatever they hold.
        log.exception("a cell could not be judged", extra={"cell": cell.id})
        return infra_error(f"its observations could not be judged: {type(error).__name__}: {error}")
