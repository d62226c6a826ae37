"""Logs what a transaction did. The records are written once it has committed, with the job's public id."""

import logging
from functools import partial

from sqlalchemy import bindparam, select

from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import jobs

_PUBLIC_ID = select(jobs.c.public_id).where(jobs.c.id == bindparam("job"))

log = logging.getLogger(__name__)


def tell(tx: Transaction, event: str, job_id: int | None, level: int = logging.INFO, **fields: object) -> None:
    """Logs an event with these fields, if and when the transaction commits."""
    if log.isEnabledFor(level):
        job = job_id and public_id(tx, job_id)
        tx.after_commit.append(partial(log.log, level, event, extra={"job": job, **fields}))


def public_id(tx: Transaction, job_id: int) -> str:
    """Gives a job's public id, which is read once in a transaction."""
    if (key := (_PUBLIC_ID, job_id)) not in tx.remembered:
        tx.remembered[key] = tx.value(_PUBLIC_ID, {"job": job_id})
    return str(tx.remembered[key])
