"""Makes one job of a request that is sent twice with one key. A key is its submitter's own, and never expires."""

from collections.abc import Callable

from sqlalchemy import insert, select

from hexrig.errors import ConflictError
from hexrig.job import Job
from hexrig.record import Record, digest_of
from hexrig_service.queue import job_view, jobs
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow
from hexrig_service.store.schema.job_tables import idempotency_keys


def once(
    service: Service, submitter: str, key: str | None, request: Record, make: Callable[[Transaction], JobRow]
) -> Job:
    """Gives the job that this key stands for, or else the one that `make` writes. A refusal does not use the key up."""
    # Without the defaults, so that a retry across an upgrade of the service is still the same request.
    digest = key and digest_of(request.model_dump(mode="json", exclude_defaults=True))
    with service.database.write() as tx:
        earlier = tx.first(select(idempotency_keys).filter_by(submitter=submitter, key=key)) if key else None
        job = jobs.by_id(tx, earlier.job_id) if earlier else make(tx)
        if earlier and earlier.request_digest != digest:
            raise ConflictError(
                f"the idempotency key {key!r} made the job {job.public_id} from another request; use a new key"
            )
        if key and not earlier:
            row = {"submitter": submitter, "key": key, "request_digest": digest, "job_id": job.id}
            tx.run(insert(idempotency_keys), row)
        return job_view.of(tx, job)
