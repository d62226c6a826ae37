"""Lists the cells that a worker or phone has been at for a while, with their stage and time."""

from collections.abc import Collection, Iterator

from hexrig.job import RunningCell
from hexrig_service.queue import leases, steps
from hexrig_service.results import cell_facts
from hexrig_service.store.database import Transaction

# Most cells are over sooner, and reading them would only slow each poll of their job.
LONG_S = 5.0


def of_jobs(tx: Transaction, job_ids: Collection[int]) -> Iterator[RunningCell]:
    """Yields an entry for each of these jobs' leases that is older than `LONG_S`, oldest first."""
    for lease in leases.held_since(tx, job_ids, tx.now - LONG_S) if job_ids else ():
        if not (held := steps.held_by(tx, lease.id)):
            continue
        key, progress = cell_facts.cell_by_id(tx, min(held)).key, leases.progress_of(tx, lease.id)
        elapsed_s = tx.now - lease.started_at
        began_s = progress.stage_began_s if progress else None
        yield RunningCell(
            case=key.case,
            recipe=key.recipe,
            cells=len(held),
            stage=(progress.stage or "setup") if progress else held[min(held)].kind,
            task=progress.task if progress and not progress.stage else None,
            stage_s=None if began_s is None else round(max(0, elapsed_s - began_s), 1),
            elapsed_s=round(elapsed_s, 1),
        )
