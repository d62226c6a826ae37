"""Keeps the studies of triages as work for leases, with what each has found.

queued ─▶ leased ─▶ done    all is found, the triage has stopped, or the lab failed too often
   ▲─────────┤              the lease ended first; what it had reported is kept
   └───── waiting           for a phone to dump its tensors, in a lease of that phone's

Invariants: a study is in at most one lease, and is given out only while its triage is queued or running. It is stored
in its triage's row. This module does not start or end triages, which `triage.lifecycle` does, nor make a study's batch,
which `work.study_work` does.
"""

from sqlalchemy import func, select, update

from hexrig.abilities import TENSOR_DUMP
from hexrig.errors import InputError
from hexrig.findings import TriageState
from hexrig.study import Study
from hexrig_service.lab import presence
from hexrig_service.lab.ability_matching import Able
from hexrig_service.queue import leases
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import batches, cells
from hexrig_service.store.schema.triage_tables import triages
from hexrig_service.store.states import MAX_ATTEMPTS, LeaseState, StepState

PRIORITY = -50
"""The priority of a triage's study and its jobs, on the scale of jobs' priorities."""

_IS_STUDYING = triages.c.state.in_((TriageState.QUEUED, TriageState.RUNNING))


def study_of(triage: AnyRow) -> Study:
    """Parses what a triage's study has found so far."""
    return Study.model_validate_json(triage.study)


def next_wanted(tx: Transaction, able: Able | None = None) -> AnyRow | None:
    """Gives the oldest triage whose study may start now, of those that `able` can do.

    A study keeps its slot for minutes, so studies get at most half of the slots, and at least one.
    """
    query = select(triages).where(_IS_STUDYING, triages.c.study_state == StepState.QUEUED)
    if able and (able.lacking or able.is_too_small_for_some):
        query = query.select_from(triages.join(cells).join(batches)).where(able.takes_cell())
    if able and TENSOR_DUMP in able.lacking:
        query = query.where(~triages.c.study.contains('"phone_dump":{', autoescape=True))
    wanted = tx.first(query.order_by(triages.c.id).limit(1))
    if wanted is None:
        return None
    held = tx.value(select(func.count()).where(_IS_STUDYING, triages.c.study_state == StepState.LEASED))
    return wanted if held < max(1, presence.worker_slots(tx) // 2) else None


def take(tx: Transaction, triage: AnyRow, lease_id: int) -> None:
    """Puts a triage's study in a lease."""
    tx.run(update(triages).filter_by(id=triage.id).values(study_state=StepState.LEASED, lease_id=lease_id))


def awaiting_phones(tx: Transaction) -> list[AnyRow]:
    """Lists the triages whose studies wait for a phone that has not yet taken them, oldest first."""
    is_waiting = (triages.c.study_state == StepState.WAITING) & triages.c.lease_id.is_(None)
    return list(tx.all(select(triages).where(_IS_STUDYING, is_waiting).order_by(triages.c.id)))


def take_to_phone(tx: Transaction, triage: AnyRow, lease_id: int) -> None:
    """Puts a waiting study in a phone's lease. It goes on waiting, since it holds no worker's slot."""
    tx.run(update(triages).filter_by(id=triage.id).values(lease_id=lease_id))


def go_on_without_phone(tx: Transaction, triage: AnyRow, why: str) -> None:
    """Ends a study's wait for a phone, with the reason. It keeps what the emulator has shown."""
    study = study_of(triage).with_news(Study(phone_note=why))
    values = {"study": study.model_dump_json(), "study_state": _state_of(study), "lease_id": None}
    tx.run(update(triages).filter_by(id=triage.id).values(values))


def _state_of(study: Study) -> StepState:
    """Gives the state of a study that is in no lease."""
    return StepState.DONE if study.is_complete else StepState.WAITING if study.awaits_phone else StepState.QUEUED


def held_by(tx: Transaction, lease_id: int) -> AnyRow | None:
    """Gives the triage whose study a lease holds, if any."""
    return tx.first(select(triages).where(_IS_STUDYING, triages.c.lease_id == lease_id))


def take_news(tx: Transaction, lease_id: int, news: Study) -> None:
    """Adds a finding to the study that a lease holds."""
    if (triage := held_by(tx, lease_id)) is None:
        raise InputError(f"the lease {lease_id} is not for a triage")
    tx.run(update(triages).filter_by(id=triage.id).values(study=study_of(triage).with_news(news).model_dump_json()))


def give_back(tx: Transaction, triage: AnyRow, fault: str | None) -> None:
    """Takes a study out of its lease, and queues it again unless it is complete or has had too many faults."""
    faults = triage.faults + (fault is not None)
    values = {"lease_id": None, "faults": faults, "study_state": _state_of(study_of(triage))}
    if fault and faults >= MAX_ATTEMPTS and values["study_state"] is not StepState.DONE:
        values |= {"study_state": StepState.DONE, "reason": f"The lab failed: {fault}"}
    tx.run(update(triages).filter_by(id=triage.id).values(values))


def stop(tx: Transaction, triage: AnyRow) -> None:
    """Ends a study and cancels its lease. The holder learns of it at its next heartbeat or report."""
    if triage.lease_id is not None:
        leases.end(tx, triage.lease_id, LeaseState.CANCELLED)
    tx.run(update(triages).filter_by(id=triage.id).values(study_state=StepState.DONE, lease_id=None))
