"""Idempotency keys: a request that is sent twice makes one job. A key is its submitter's own, and never expires."""

from collections.abc import Callable

from sqlalchemy import insert, select

from hexrig.errors import ConflictError
from hexrig.job import Job
from hexrig.record import Record, digest_of
from hexrig_service.queue import job_view
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import jobs
from hexrig_service.store.schema.job_tables import idempotency_keys


def once(
    service: Service, submitter: str, key: str | None, request: Record, make: Callable[[Transaction], AnyRow]
) -> Job:
    """The job that this key stands for, else the one that `make` writes. A refusal does not use the key up."""
    # Without the defaults, so that a retry across an upgrade of the service is still the same request.
    digest = key and digest_of(request.model_dump(mode="json", exclude_defaults=True))
    with service.database.write() as tx:
        earlier = select(jobs, idempotency_keys.c.request_digest).select_from(jobs.join(idempotency_keys))
        is_its = (idempotency_keys.c.submitter == submitter) & (idempotency_keys.c.key == key)
        job = tx.first(earlier.where(is_its)) if key else None
        if job is None:
            job = make(tx)
            if key:
                row = {"submitter": submitter, "key": key, "request_digest": digest, "job_id": job.id}
                tx.run(insert(idempotency_keys), row)
        elif job.request_digest != digest:
            raise ConflictError(
                f"the idempotency key {key!r} made the job {job.public_id} from another request; use a new key"
            )
        view = job_view.of(tx, job)
    service.dispatcher.nudge()
    return view
