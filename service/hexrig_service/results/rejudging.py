"""Judges results of older rules again from their observations, for a comparison. What is stored does not change."""

from collections.abc import Collection

from hexrig.case import Expectation
from hexrig.errors import LabError
from hexrig.judging.judge import judge
from hexrig.judging.lab_faults import lab_fault
from hexrig.observation import CompileObservation, ExecuteObservation
from hexrig.result import Result
from hexrig_service.results import cell_facts, results
from hexrig_service.results.cell_facts import CellRow
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction

CELLS_AT_ONCE = 200


def by_todays_rules(tx: Transaction, store: ArtifactStore, result_ids: Collection[int]) -> dict[int, Result]:
    """Gives these results as today's rules judge them, by id.

    One is left out if its artifacts have been freed, or if today's rules see no answer in it. Then its stored verdict
    is the best that there is, and an inconclusive one in its place would stop a gate.
    """
    ids, found = sorted(result_ids), {}
    for start in range(0, len(ids), CELLS_AT_ONCE):
        some = ids[start : start + CELLS_AT_ONCE]
        stored, cells = results.by_ids(tx, some), cell_facts.cells_by_id(tx, some)
        executed = cell_facts.execute_observations(tx, some)
        for cell_id, compiled in cell_facts.compile_observations(tx, some).items():
            if again := _judged(store, stored[cell_id], cells[cell_id], compiled, executed.get(cell_id)):
                found[cell_id] = again
    return found


def _judged(
    store: ArtifactStore,
    stored: Result,
    cell: CellRow,
    compiled: CompileObservation,
    executed: ExecuteObservation | None,
) -> Result | None:
    if not stored.verdict.is_conclusive or (executed is None and stored.executor != "none"):
        return None
    expect = cell.case.expect or Expectation()
    try:
        if any(lab_fault(observation, store.read) for observation in (compiled, executed) if observation):
            return None
        judgement = judge(stored.precision, stored.soc, expect, compiled, executed, store.read, stored.case)
    except (OSError, LabError):
        return None
    return stored.model_copy(update=dict(judgement)) if judgement.verdict.is_conclusive else None
