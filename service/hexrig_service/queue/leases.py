"""Keeps leases: a holder's right, for a time, to report on one piece of work, such as steps or a study.

    held ─▶ released    by its holder
         ─▶ expired     no heartbeat for one period, by the database's clock
         ─▶ cancelled   with its job

Invariants: a step is in at most one held lease. Only a held lease is heard, and only with its fencing token from the
bearer that claimed it; so a holder that comes back late changes nothing.

This module alone changes leases. It does not know their work: `work.leasing` gives that back when a lease ends.
"""

import secrets
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, insert, select, update

from hexrig.errors import LeaseLostError
from hexrig.observation import Executor
from hexrig.record import digest_of
from hexrig.toolchain import Progress
from hexrig.work import Claim
from hexrig_service.store import events
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow, columns_of
from hexrig_service.store.schema import leases
from hexrig_service.store.states import LeaseKind, LeaseState

_COLUMNS = columns_of(LeaseRow, leases)
_BY_ID = select(*_COLUMNS).where(leases.c.id == bindparam("lease"))
_INSERT = insert(leases).returning(*_COLUMNS)
_IS_HELD = leases.c.state == LeaseState.HELD
_HELD_SINCE = select(*_COLUMNS).where(_IS_HELD, leases.c.started_at < bindparam("moment")).order_by(leases.c.id)


class Fence(NamedTuple):
    """All that a caller must show to act on a lease."""

    lease_id: int
    token: str
    owner: str
    """The name of the caller's bearer token."""


def grant(
    tx: Transaction,
    claim: Claim,
    owner: str,
    kind: LeaseKind,
    period_s: float,
    job_id: int | None = None,
    open_check: str | None = None,
) -> LeaseRow:
    """Starts a lease. Its fencing token starts with its owner's mark, so it is of no use to another bearer."""
    row = {
        "token": _mark(owner) + secrets.token_urlsafe(24),
        "kind": kind,
        "holder": claim.holder,
        "executor": claim.phone.executor if claim.phone else Executor.EMULATOR,
        "serial": claim.phone.serial if claim.phone else None,
        "state": LeaseState.HELD,
        "job_id": job_id,
        "open_check": open_check,
        "started_at": tx.now,
        "expires_at": tx.now + period_s,
    }
    (lease,) = tx.rows(LeaseRow, _INSERT, row)
    events.tell(tx, "lease granted", job_id, lease=lease.id, holder=lease.holder, serial=lease.serial)
    return lease


def _mark(owner: str) -> str:
    return f"{digest_of(owner)[:16]}."


def fenced(tx: Transaction, fence: Fence) -> LeaseRow:
    """Gives a lease to whoever holds it. It is the only way from a request to a lease, so every route is checked."""
    if not fence.token.startswith(_mark(fence.owner)):
        raise LeaseLostError(f"the token {fence.owner!r} has no lease {fence.lease_id} with this fencing token")
    lease = next(iter(tx.rows(LeaseRow, _BY_ID, {"lease": fence.lease_id})), None)
    if lease is None or not secrets.compare_digest(lease.token.encode(), fence.token.encode(errors="replace")):
        raise LeaseLostError(f"there is no lease {fence.lease_id} with this fencing token")
    if lease.state is not LeaseState.HELD:
        raise LeaseLostError(f"the lease {lease.id} has ended: it was {lease.state}")
    return lease


def by_id(tx: Transaction, lease_id: int) -> LeaseRow:
    """Gives the lease that an incident or an unjudged run was of, which has most likely ended since."""
    return tx.rows(LeaseRow, _BY_ID, {"lease": lease_id})[0]


def progress_of(tx: Transaction, lease_id: int | None) -> Progress | None:
    """Gives what a lease's holder last said that it was busy with."""
    progress = tx.value(select(leases.c.progress).where(leases.c.id == lease_id))
    return Progress.model_validate_json(progress) if progress else None


def close_check(tx: Transaction, lease: LeaseRow) -> None:
    """Notes that a phone's check has been reported, so that it is heard only once."""
    _set(tx, leases.c.id == lease.id, open_check=None)


def extend(tx: Transaction, fence: Fence, progress: Progress | None, period_s: float) -> None:
    """Takes a heartbeat: the lease lasts one more period. It needs no turn, since it changes only a held lease."""
    is_it = _IS_HELD & (leases.c.id == fenced(tx, fence).id)
    _set(tx, is_it, expires_at=tx.now + period_s, progress=progress and progress.model_dump_json())


def grant_grace(tx: Transaction, period_s: float) -> None:
    """Gives every held lease a whole period after a restart, during which holders could not reach the service."""
    _set(tx, _IS_HELD, expires_at=tx.now + period_s)


def overdue(tx: Transaction) -> list[LeaseRow]:
    """Lists the held leases whose heartbeats have stopped."""
    return tx.rows(LeaseRow, select(*_COLUMNS).where(_IS_HELD, leases.c.expires_at < tx.now))


def held_since(tx: Transaction, job_ids: Collection[int], moment: float) -> list[LeaseRow]:
    """Lists these jobs' held leases that began before a moment, oldest first."""
    return [lease for lease in tx.rows(LeaseRow, _HELD_SINCE, {"moment": moment}) if lease.job_id in job_ids]


def end(tx: Transaction, lease_id: int, state: LeaseState) -> None:
    """Ends a lease. Its holder learns of it at its next heartbeat or report."""
    _set(tx, leases.c.id == lease_id, state=state, progress=None, open_check=None)


def cancel_of_jobs(tx: Transaction, job_ids: Collection[int]) -> None:
    """Cancels the leases that are held for these jobs."""
    _set(tx, _IS_HELD & leases.c.job_id.in_(job_ids), state=LeaseState.CANCELLED)


def _set(tx: Transaction, which: ColumnElement[bool], **values: object) -> None:
    tx.run(update(leases).where(which).values(values))
