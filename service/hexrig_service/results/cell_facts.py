"""Looks up what the service needs to hand out or judge a cell."""

import logging
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from hexrig.case import Case, Expectation
from hexrig.cell import CellKey
from hexrig.errors import LabError
from hexrig.judging.judge import judge
from hexrig.judging.lab_faults import diagnostics_of, infra_error, lab_fault
from hexrig.observation import CompileObservation, ExecuteObservation, ScoreObservation
from hexrig.recipe import Recipe
from hexrig.result import Judgement
from hexrig_service.results.tensor_reader import TensorReader
from hexrig_service.store.artifacts import ArtifactStore, UnreadableArtifactError
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LABELLED_KEY
from hexrig_service.store.schema import batches, cases, cells, observations, recipes, steps
from hexrig_service.store.storage import StorageAwayError

LARGE_RUN_BYTES = 8 * 2**20

log = logging.getLogger(__name__)

_CASE = TypeAdapter[Case](Case)
_CELLS = (
    select(
        cells.c.id,
        cells.c.job_id,
        *LABELLED_KEY,
        recipes.c.definition.label("recipe_definition"),
        cases.c.program_digest,
        cases.c.definition.label("case_definition"),
        cases.c.memory_mb,
    )
    .select_from(cells.join(batches).join(cases).join(recipes))
    .where(cells.c.id.in_(bindparam("cells", expanding=True)))
    .order_by(cells.c.id)
)
_OBSERVED = (
    select(steps.c.cell_id, observations.c.facts)
    .select_from(steps.join(observations))
    .where(steps.c.kind == bindparam("kind"), steps.c.cell_id.in_(bindparam("cells", expanding=True)))
)


class CellRow(NamedTuple):
    """A cell of a job, with the definitions of its case and its recipe."""

    id: int
    job_id: int
    key: CellKey
    program_digest: str
    case_definition: str
    recipe_definition: str
    memory_mb: int = 0
    """What its case needs of a worker."""

    @property
    def case(self) -> Case:
        """Gives the case as it was defined for this job."""
        return parsed_case(self.case_definition)

    @property
    def recipe(self) -> Recipe:
        """Gives the recipe with its options."""
        return parsed_recipe(self.recipe_definition)

    @property
    def runtime_pair(self) -> tuple[str, str]:
        """Gives the build and the SDK that its program runs with."""
        return self.key.build, self.key.runtime_sdk


def cells_by_id(tx: Transaction, cell_ids: Iterable[int]) -> dict[int, CellRow]:
    """Reads these cells, in the order of their ids."""
    return {
        row.id: CellRow(
            row.id,
            row.job_id,
            CellKey.of(row),
            row.program_digest,
            row.case_definition,
            row.recipe_definition,
            row.memory_mb,
        )
        for row in tx.all(_CELLS, {"cells": list(cell_ids)})
    }


def cell_by_id(tx: Transaction, cell_id: int) -> CellRow:
    """Reads a cell that is known to exist."""
    return cells_by_id(tx, [cell_id])[cell_id]


def compile_observations(tx: Transaction, cell_ids: Iterable[int]) -> dict[int, CompileObservation]:
    """Gives the compile observations of those of these cells that have one, by the cell's id."""
    rows = tx.all(_OBSERVED, {"kind": "compile", "cells": list(cell_ids)})
    return {row.cell_id: CompileObservation.model_validate_json(row.facts) for row in rows}


def execute_observations(tx: Transaction, cell_ids: Iterable[int]) -> dict[int, ExecuteObservation]:
    """Gives the execute observations of those of these cells that have one, by the cell's id, with their scores."""
    rows = tx.all(_OBSERVED, {"kind": "execute", "cells": list(cell_ids)})
    runs = {row.cell_id: ExecuteObservation.model_validate_json(row.facts) for row in rows}
    for row in tx.all(_OBSERVED, {"kind": "score", "cells": list(runs)}) if runs else ():
        runs[row.cell_id] = runs[row.cell_id].scored_by(ScoreObservation.model_validate_json(row.facts))
    return runs


@lru_cache(maxsize=64)
def parsed_case(definition: str) -> Case:
    """Parses a stored case. It is cached, since many cells share one."""
    return _CASE.validate_json(definition)


@lru_cache(maxsize=256)
def parsed_recipe(definition: str) -> Recipe:
    """Parses a stored recipe. It is cached, since many cells share one."""
    return Recipe.model_validate_json(definition)


def is_large(run: ExecuteObservation | None) -> bool:
    """Tells whether a run's outputs take too long, and too much memory, to be judged within a request."""
    outputs = run.outputs if run and not run.failure else ()
    return sum(tensor.data.size for sample in outputs for tensor in sample) > LARGE_RUN_BYTES


def judge_cell(
    store: ArtifactStore, cell: CellRow, compiled: CompileObservation, executed: ExecuteObservation | None
) -> Judgement:
    """Judges a cell from its stored observations.

    The verdict is `infra_error` if they show a fault of the lab, as those of earlier rules may, or can't be judged.
    """
    last = executed or compiled
    try:
        # Such a run is stored as a cell's own only once the program has been convicted of it.
        if not (executed and executed.lost_phone) and (fault := lab_fault(last, store.read)):
            return infra_error(fault, diagnostics_of(last, store.read))
        return judge_readable(store, cell, compiled, executed)
    except LabError as error:
        return infra_error(str(error))


def judge_readable(
    store: ArtifactStore, cell: CellRow, compiled: CompileObservation, executed: ExecuteObservation | None
) -> Judgement:
    """Judges observations that are free of lab faults. Raises UnreadableArtifactError, which a retry can mend."""
    expect = cell.case.expect or Expectation()
    try:
        with TensorReader(store) as read:
            return judge(cell.recipe.precision, cell.key.soc, expect, compiled, executed, read, cell.key.case)
    except (UnreadableArtifactError, StorageAwayError):
        raise
    except Exception as error:
        # Observations come from other machines. The job must end whatever they hold.
        log.exception("a cell could not be judged", extra={"cell": cell.id})
        return infra_error(f"its observations could not be judged: {type(error).__name__}: {error}")
