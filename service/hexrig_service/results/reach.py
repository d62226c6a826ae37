"""Gathers the backend's code that the cells of a traced job ran."""

from collections.abc import Iterator

from pydantic import TypeAdapter
from sqlalchemy import select

from hexrig.graph import Graph
from hexrig.observation import CompileObservation
from hexrig.reach import CellReach, Reach, Traced
from hexrig_service.results import cell_facts
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import batches, cases, cells

CELLS_AT_ONCE = 200
_TRACED: TypeAdapter[Traced] = TypeAdapter(Traced)


def of_job(tx: Transaction, store: ArtifactStore, job_id: int, build: str) -> Reach:
    """Gives what a job's cells of one build have run so far."""
    query = select(cells.c.id, cases.c.name).select_from(cells.join(batches).join(cases))
    rows = tx.all(query.where(cells.c.job_id == job_id, batches.c.build == build).order_by(cases.c.name, cells.c.id))

    def each_cell() -> Iterator[CellReach]:
        for start in range(0, len(rows), CELLS_AT_ONCE):
            some = rows[start : start + CELLS_AT_ONCE]
            observed = cell_facts.compile_observations(tx, (row.id for row in some))
            for row in some:
                if (compiled := observed.get(row.id)) and compiled.reached:
                    yield CellReach(
                        row.name, _TRACED.validate_json(store.read(compiled.reached)), _ops(store, compiled)
                    )

    return Reach.of(each_cell())


def _ops(store: ArtifactStore, compiled: CompileObservation) -> set[str]:
    blobs = filter(None, (compiled.exported_graph, compiled.lowering.graph if compiled.lowering else None))
    return {node.op for blob in blobs for node in Graph.model_validate_json(store.read(blob)).nodes if "." in node.op}
