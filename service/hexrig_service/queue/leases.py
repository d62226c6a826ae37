"""Leases: a holder's right, for a time, to report on a batch of steps, proofs, a study, or a phone's check.

    held ─▶ released    by its holder
         ─▶ expired     no heartbeat for one period, by the database's clock
         ─▶ cancelled   with its job

Invariants: a step is in at most one held lease. Only a held lease, with its fencing token, is heard; so a
holder that comes back late changes nothing. When a lease ends, its unreported work is queued again.
"""

import secrets

from sqlalchemy import bindparam, insert, select, update

from hexrig.attempt import AttemptOutcome
from hexrig.errors import LeaseLostError
from hexrig.observation import CompileObservation, Executor
from hexrig.record import Record, digest_of
from hexrig.work import Claim, Heartbeat, Release
from hexrig_service.lab import known_good, phones, toolchains
from hexrig_service.lab.phone_health import Kit
from hexrig_service.queue import incidents, jobs, steps, studies
from hexrig_service.results import cell_facts
from hexrig_service.store import events
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import leases
from hexrig_service.store.states import LeaseState

_BY_ID = select(leases).where(leases.c.id == bindparam("lease"))


class Check(Record):
    """What a phone was given to prove itself with."""

    kit: Kit
    soc: str
    program: CompileObservation


class Applicant(Claim):
    owner: str
    """The name of its bearer token."""


def check_owner(owner: str, lease_id: int, token: str) -> None:
    """A fencing token starts with its owner's mark, so it is of no use to another bearer."""
    if not token.startswith(_mark(owner)):
        raise LeaseLostError(f"the token {owner!r} has no lease {lease_id} with this fencing token")


def _mark(owner: str) -> str:
    return f"{digest_of(owner)[:16]}."


def grant(tx: Transaction, claim: Applicant, job_id: int | None, period_s: float, check: Check | None = None) -> AnyRow:
    row = {
        "token": _mark(claim.owner) + secrets.token_urlsafe(24),
        "holder": claim.holder,
        "executor": claim.phone.executor if claim.phone else Executor.EMULATOR,
        "serial": claim.phone.serial if claim.phone else None,
        "state": LeaseState.HELD,
        "job_id": job_id,
        "open_check": check and check.model_dump_json(exclude_none=True),
        "started_at": tx.now,
        "expires_at": tx.now + period_s,
    }
    lease = tx.run(insert(leases).returning(leases), row).one()
    events.tell(tx, "lease granted", job_id, lease=lease.id, holder=lease.holder, serial=lease.serial)
    return lease


def fenced(tx: Transaction, lease_id: int, token: str) -> AnyRow:
    """The lease, if it is still held and this is its token."""
    lease = tx.first(_BY_ID, {"lease": lease_id})
    if lease is None or not secrets.compare_digest(lease.token.encode(), token.encode(errors="replace")):
        raise LeaseLostError(f"there is no lease {lease_id} with this fencing token")
    if lease.state != LeaseState.HELD:
        raise LeaseLostError(f"the lease {lease_id} has ended: it was {lease.state}")
    return lease


def open_check(lease: AnyRow) -> Check | None:
    return Check.model_validate_json(lease.open_check) if lease.open_check else None


def close_check(tx: Transaction, lease_id: int) -> None:
    tx.run(update(leases).where(leases.c.id == lease_id).values(open_check=None))


def extend(tx: Transaction, lease_id: int, heartbeat: Heartbeat, period_s: float) -> None:
    fenced(tx, lease_id, heartbeat.token)
    progress = heartbeat.progress and heartbeat.progress.model_dump_json()
    tx.run(update(leases).where(leases.c.id == lease_id).values(expires_at=tx.now + period_s, progress=progress))


def release(tx: Transaction, lease_id: int, request: Release) -> None:
    _end(tx, fenced(tx, lease_id, request.token), LeaseState.RELEASED, request.fault)


def expire_overdue(tx: Transaction) -> None:
    for lease in tx.all(select(leases).where(leases.c.state == LeaseState.HELD, leases.c.expires_at < tx.now)):
        _end(tx, lease, LeaseState.EXPIRED, f"{lease.holder} stopped answering")


def grant_grace(tx: Transaction, period_s: float) -> None:
    """After a restart: holders could not reach the service meanwhile, through no fault of theirs."""
    tx.run(update(leases).where(leases.c.state == LeaseState.HELD).values(expires_at=tx.now + period_s))


def _end(tx: Transaction, lease: AnyRow, state: LeaseState, fault: str | None) -> None:
    tx.run(update(leases).where(leases.c.id == lease.id).values(state=state, progress=None, open_check=None))
    if lease.serial and fault:
        _blame_phone(tx, lease, state, fault)
    if lease.job_id is None:
        if triage := studies.held_by(tx, lease.id):
            studies.give_back(tx, triage, fault)
        if program := known_good.held_by(tx, lease.id):
            known_good.give_back(tx, program, fault)
        for build, sdk in toolchains.held_by(tx, lease.id):
            toolchains.give_back(tx, build, sdk, fault)
        jobs.follow_toolchains(tx)
        return
    outcome = AttemptOutcome.LOST if state is LeaseState.EXPIRED else AttemptOutcome.LAB_FAULT
    unreported = [steps.Step.of(row) for row in steps.held_by(tx, lease.id).values()]
    for step in unreported:
        if fault is None:
            steps.requeue(tx, step)
        else:
            steps.fail(tx, lease, step, outcome, fault)
    if unreported:
        jobs.finish_if_complete(tx, lease.job_id)


def _blame_phone(tx: Transaction, lease: AnyRow, state: LeaseState, fault: str) -> None:
    if (check := open_check(lease)) and state is LeaseState.RELEASED:
        incidents.take_check(tx, lease.serial, check.kit, fault)
        return
    its_cells = cell_facts.cells_by_id(tx, steps.held_by(tx, lease.id)).values()
    pair = next(((cell.build, cell.runtime_sdk) for cell in its_cells), None)
    phones.change_health(tx, lease.serial, lambda health: health.after_fault(pair, fault))
