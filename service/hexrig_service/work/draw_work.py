"""The lease for a hunt's draw: a worker makes valid cases from the parents that it is given."""

from hexrig.abilities import DRAWING
from hexrig.errors import InputError
from hexrig.hunt import HuntRequest
from hexrig.work import Draw, DrawBatch, Report
from hexrig_service.lab import builds_and_sdks
from hexrig_service.queue import draws, leases
from hexrig_service.queue.leases import Fence
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.store.states import LeaseKind, LeaseState
from hexrig_service.work.applicant import Applicant, Granted


def claim(applicant: Applicant) -> Granted | None:
    """Leases the oldest draw that waits, of those whose builds the worker can use."""
    tx = applicant.tx
    for hunt in () if DRAWING in applicant.able.lacking else draws.wanted(tx):
        request, draw = HuntRequest.model_validate_json(hunt.request), Draw.model_validate_json(hunt.draw)
        assert request.builds
        build = builds_and_sdks.build_named(tx, draw.build or request.builds[0])
        sdk = builds_and_sdks.all_sdks(tx)[request.sdks[0]]
        if applicant.able.knows(build, sdk):
            lease = applicant.grant(LeaseKind.DRAW)
            draws.take(tx, hunt.id, lease.id)
            return lease, DrawBatch(build=build, sdk=sdk, limits=applicant.limits, draw=draw)
    return None


def take_report(service: Service, fence: Fence, lease: LeaseRow, report: Report) -> None:
    """Stores the drawn cases for the hunt's next round."""
    if report.drawn is None:
        raise InputError(f"the lease {lease.id} is for a draw, and the report has no drawn cases")
    with service.database.write() as tx:
        draws.take_drawn(tx, leases.fenced(tx, fence).id, report.drawn)


def give_back(tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
    """Queues the draw again, unless it was reported."""
    draws.give_back(tx, lease.id, fault)
