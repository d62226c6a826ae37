"""Decides whose turn it is in a queue: by priority, then submitters in turns, then each one's jobs in turns."""

from sqlalchemy import insert, select, update

from hexrig_service.queue import jobs
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema import turns


def jobs_in_turn(tx: Transaction, queue: str) -> list[JobRow]:
    """Lists the active jobs whose toolchains are ready, in the order in which a queue should serve them."""
    ready = [job for job in jobs.active(tx) if job.toolchains_ready]
    if len({job.submitter for job in ready}) < 2:
        return ready
    last_lease = {row.submitter: row.lease_id for row in tx.all(select(turns).where(turns.c.queue == queue))}
    return sorted(ready, key=lambda job: (-job.priority, last_lease.get(job.submitter, 0)))


def take(tx: Transaction, submitter: str, queue: str, lease_id: int) -> None:
    """Notes that a submitter has had a turn in a queue, so that the others come first."""
    if not tx.run(update(turns).filter_by(submitter=submitter, queue=queue).values(lease_id=lease_id)).rowcount:
        tx.run(insert(turns).values(submitter=submitter, queue=queue, lease_id=lease_id))
