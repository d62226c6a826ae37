"""Keeps the draws of hunts as work for leases. In a draw, a worker makes the cases for a hunt's next round.

none ─▶ ordered ─▶ leased ─▶ drawn ─▶ none    once the hunt has submitted them
           ▲─────────┘                        the lease ended first

A draw is stored in its hunt's row. This module does not decide what to draw, which `faults.rounds` does.
"""

from sqlalchemy import select, update

from hexrig.work import Draw, Drawn
from hexrig_service.queue import leases
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema.fault_tables import hunts
from hexrig_service.store.states import LeaseState

IS_WANTED = hunts.c.draw.is_not(None) & hunts.c.lease_id.is_(None)


def order(tx: Transaction, hunt_id: int, draw: Draw) -> None:
    """Queues a hunt's draw."""
    _set(tx, hunt_id, draw=draw.model_dump_json(exclude_defaults=True), drawn=None)


def wanted(tx: Transaction) -> list[AnyRow]:
    """Lists the hunts whose draws wait for a worker, oldest first."""
    return list(tx.all(select(hunts.c.id, hunts.c.request, hunts.c.draw).where(IS_WANTED).order_by(hunts.c.id)))


def take(tx: Transaction, hunt_id: int, lease_id: int) -> None:
    """Puts a hunt's draw in a lease."""
    _set(tx, hunt_id, lease_id=lease_id)


def take_drawn(tx: Transaction, lease_id: int, drawn: Drawn) -> None:
    """Stores what a lease's holder has drawn, unless it has reported that already."""
    values = {"draw": None, "drawn": drawn.model_dump_json(exclude_defaults=True), "lease_id": None, "failed_draws": 0}
    tx.run(update(hunts).where(hunts.c.lease_id == lease_id).values(values))


def give_back(tx: Transaction, lease_id: int, fault: str | None) -> None:
    """Queues an ended lease's draw again. A fault counts against it, and is kept as the hunt's reason."""
    failed = {"failed_draws": hunts.c.failed_draws + 1, "reason": f"The lab failed: {fault}"} if fault else {}
    tx.run(update(hunts).where(hunts.c.lease_id == lease_id).values({"lease_id": None} | failed))


def drop(tx: Transaction, hunt: AnyRow) -> None:
    """Forgets a hunt's draw, and cancels its lease if it has one."""
    if hunt.lease_id is not None:
        leases.end(tx, hunt.lease_id, LeaseState.CANCELLED)
    _set(tx, hunt.id, draw=None, drawn=None, lease_id=None)


def _set(tx: Transaction, hunt_id: int, **values: object) -> None:
    tx.run(update(hunts).filter_by(id=hunt_id).values(values))
