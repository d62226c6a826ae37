"""Makes one job of a request that is sent twice with one key. A key is its submitter's own, and never expires."""

from collections.abc import Callable

from sqlalchemy import insert, select

from hexrig.errors import ConflictError
from hexrig.job import Job
from hexrig.record import Record, digest_of
from hexrig_service.queue import job_view, jobs
from hexrig_service.queue.job_creation import OWN_TABLES
from hexrig_service.service import Service
from hexrig_service.store.database import OvertakenError, Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema.job_tables import idempotency_keys


def once(
    service: Service, submitter: str, key: str | None, request: Record, make: Callable[[Transaction], JobRow]
) -> Job:
    """Gives the job that this key stands for, or else the one that `make` writes. A refusal does not use the key up."""
    # Without the defaults, so that a retry across an upgrade of the service is still the same request.
    digest = key and digest_of(request.model_dump(mode="json", exclude_defaults=True))
    its_row = select(idempotency_keys).filter_by(submitter=submitter, key=key)
    try:
        with service.database.write_new(OWN_TABLES, still=lambda tx: not (key and tx.first(its_row))) as tx:
            job_id = make(tx).id
            if key:
                row = {"submitter": submitter, "key": key, "request_digest": digest, "job_id": job_id}
                tx.run(insert(idempotency_keys), row)
        earlier = None
    except OvertakenError:
        with service.database.read() as tx:
            job_id = (earlier := tx.all(its_row)[0]).job_id
    with service.database.read() as tx:
        job = jobs.find(tx, jobs.by_id(tx, job_id).public_id)
        if earlier and earlier.request_digest != digest:
            raise ConflictError(
                f"the idempotency key {key!r} made the job {job.public_id} from another request; use a new key"
            )
        return job_view.of(tx, job)
