"""Passes a held lease's reports, and its end, to the module of its kind."""

from typing import Protocol

from hexrig.errors import InputError
from hexrig.observation import blobs_in
from hexrig.work import Report
from hexrig_service.queue import jobs, leases
from hexrig_service.queue.leases import Fence
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.store.states import LeaseKind, LeaseState
from hexrig_service.work import (
    check_work,
    draw_work,
    dump_work,
    known_good_work,
    lost_files,
    proof_work,
    step_work,
    study_work,
)


class Work(Protocol):
    """What the module of a kind of lease has, beside its `claim`."""

    def take_report(self, service: Service, fence: Fence, lease: LeaseRow, report: Report) -> None:
        """Judges a report whose artifacts are stored, and commits it if the lease is still held by then."""

    def give_back(self, tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
        """Queues what an ended lease left undone. With a fault, that work has used an attempt."""


WORK: dict[LeaseKind, Work] = {
    LeaseKind.STEPS: step_work,
    LeaseKind.PROOF: proof_work,
    LeaseKind.KNOWN_GOOD: known_good_work,
    LeaseKind.STUDY: study_work,
    LeaseKind.DRAW: draw_work,
    LeaseKind.DUMP: dump_work,
    LeaseKind.CHECK: check_work,
}
_WITH_STEPS = (LeaseKind.STEPS, LeaseKind.DUMP, LeaseKind.CHECK)


def take_report(service: Service, fence: Fence, report: Report) -> None:
    """Stores a report's artifacts, and has the lease's kind take it in. Sending a report twice does no harm."""
    with service.database.read(snapshot=False) as tx:
        lease = leases.fenced(tx, fence)
    if report.steps and lease.kind not in _WITH_STEPS:
        raise InputError(f"the lease {lease.id} holds no steps: it is for a {lease.kind}")
    service.artifacts.put(report.artifacts)
    for blob in set(blobs_in([report.steps, report.proofs])):
        if not service.artifacts.has(blob):
            raise InputError(f"the artifact {blob.digest} of {blob.size} bytes must be stored before its report")
    WORK[lease.kind].take_report(service, fence, lease, report)


def release(service: Service, fence: Fence, fault: str | None) -> None:
    """Ends a lease at its holder's wish. If it failed for lack of stored files, those are made again."""
    lost = lost_files.of_lease(service, fence) if fault else None
    with service.database.write() as tx:
        lease = leases.fenced(tx, fence)
        if fault and lost:
            lost_files.make_again(tx, lease, lost, fault)
            fault = None
        _end(tx, lease, LeaseState.RELEASED, fault)
        if lost and lease.job_id:
            jobs.finish_if_complete(tx, lease.job_id)


def expire_overdue(tx: Transaction) -> None:
    """Ends the leases whose holders have stopped sending heartbeats."""
    for lease in leases.overdue(tx):
        _end(tx, lease, LeaseState.EXPIRED, f"{lease.holder} stopped answering")


def _end(tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
    leases.end(tx, lease.id, ending)
    WORK[lease.kind].give_back(tx, lease, ending, fault)
