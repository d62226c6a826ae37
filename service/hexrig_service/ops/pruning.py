"""Picks the old jobs that nothing uses any more, and has them deleted. Nothing is pruned unless an admin asks."""

from sqlalchemy import select

from hexrig.job import Pruned, PruneRequest
from hexrig.values.durations import DAY_S
from hexrig_service.nightly import schedules, sweeps
from hexrig_service.ops import deletion
from hexrig_service.queue import jobs
from hexrig_service.results import standings
from hexrig_service.service import Service
from hexrig_service.store import schema
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema.change_tables import outcomes
from hexrig_service.store.schema.fault_tables import faults
from hexrig_service.store.schema.triage_tables import triages
from hexrig_service.store.states import Deletion

MARKED_AT_ONCE = 200


def prune(service: Service, request: PruneRequest) -> Pruned:
    """Marks the old jobs for the scheduler to delete, unless it is a dry run, and names them."""
    with service.database.read() as tx:
        old = _prunable(tx, tx.now - request.older_than_days * DAY_S)
    for start in () if request.dry_run else range(0, len(old), MARKED_AT_ONCE):
        with service.database.write() as tx:
            deletion.mark(tx, [job.id for job in old[start : start + MARKED_AT_ONCE]], Deletion.OLD)
    return Pruned(jobs=[job.public_id for job in old], cells=sum(jobs.plan_of(job).cells for job in old))


def _prunable(tx: Transaction, before: float) -> list[JobRow]:
    """Lists the jobs that ended before a moment, oldest first, and of whose family no result is in use."""
    in_use = {
        *tx.run(select(outcomes.c.job_id).where(outcomes.c.is_standing).distinct()).scalars(),
        *tx.run(select(schema.cells.c.job_id).join(faults)).scalars(),
        *tx.run(select(schema.cells.c.job_id).join(triages, triages.c.cell_id == schema.cells.c.id)).scalars(),
        *(row.job_id for row in standings.with_ids(tx, select(outcomes.c.job_id).distinct(), _remembered(tx))),
        *(jobs.find(tx, each).id for sweep in sweeps.active(tx).values() for each in sweep.job_ids),
    }
    in_use |= {job.parent_id for job in jobs.newest(tx, schema.jobs.c.parent_id.is_not(None)) if job.id in in_use}
    ended = jobs.newest(tx, schema.jobs.c.ended_at < before, schema.jobs.c.purpose.is_(None))
    return [job for job in reversed(ended) if job.id not in in_use]


def _remembered(tx: Transaction) -> list[int]:
    """Lists the results that the schedules' next sweeps will be compared with."""
    memories = (schedules.memory_of(tx, each.name) for each in schedules.listed(tx))
    return [seen.result for memory in memories for _, row in memory.rows for seen in row if seen.result]
