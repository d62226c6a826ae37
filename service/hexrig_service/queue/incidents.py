"""Tells a bad program from a bad phone, by what the phone does with the known-good program afterwards.

A *doubt* is a `run_error` or `mismatch` on a phone. Its verdict is held back until the phone's next check.
A *kill* is a run in which the phone was lost, or a `run_error` after which it failed that check.

    open ─▶ confirmed    the phone passed: a doubt at its next check, a kill after any remedies
         ─▶ void         it did not, or not in time: the attempt was a plain lab fault

Invariants: a step is `waiting` only while its cell has an open incident. The phone had passed a check before
every incident, since it gets no cell otherwise.

This module alone changes incidents. It runs no check and judges no run: `work.check_work` and `work.intake` do, and
tell it what they found. Steps and verdicts change through `steps`.
"""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto

from sqlalchemy import ColumnElement, insert, select, update

from hexrig.attempt import AttemptOutcome
from hexrig.judging.lab_faults import phone_killer
from hexrig.result import Judgement, Verdict
from hexrig_service.lab import builds_and_sdks, phones
from hexrig_service.lab.phone_health import Kit
from hexrig_service.queue import jobs, leases, steps
from hexrig_service.results import cell_facts
from hexrig_service.results.cell_facts import CellRow
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.rows import LeaseRow, StepRow
from hexrig_service.store.schema import attempts, incidents

DOUBTED_VERDICTS = (Verdict.RUN_ERROR, Verdict.MISMATCH)
KILLS_TO_CONVICT = 2
# Time for two failed checks and a reboot.
RETURN_TIMEOUT_S = 600.0


class Kind(StrEnum):
    """What happened on the phone: a failure whose verdict is held back, or a run that took the phone down."""

    DOUBT = "doubt"
    KILL = "kill"


class State(StrEnum):
    """Whether an incident still waits for its phone's check, counts against the cell, or was the lab's fault."""

    OPEN = "open"
    CONFIRMED = "confirmed"
    VOID = "void"


class Ruling(Enum):
    """What to do with a cell that may kill phones: run it again, wait for a check, or give it the blame."""

    RETRY = auto()
    WAIT = auto()
    CONVICT = auto()


def ruling(kills: Sequence[tuple[str, State]], has_other_phone: bool) -> Ruling:
    """Decides on a cell from its kills, each given with its phone's serial.

    Two confirmed kills convict it. They must be of different phones while there is another to try.
    """
    confirmed = [serial for serial, state in kills if state is State.CONFIRMED]
    pending = [serial for serial, state in kills if state is State.OPEN]

    def suffice(serials: list[str]) -> bool:
        return len(set(serials) if has_other_phone else serials) >= KILLS_TO_CONVICT

    if suffice(confirmed):
        return Ruling.CONVICT
    return Ruling.WAIT if suffice(confirmed + pending) else Ruling.RETRY


def take_verdict(tx: Transaction, lease: LeaseRow, cell: CellRow, step: StepRow, run: int, found: Judgement) -> None:
    """Gives a cell the verdict of its run on a phone, or holds a doubted one back until the phone's next check.

    `run` is the id of the observation.
    """
    if found.verdict not in DOUBTED_VERDICTS:
        _give(tx, lease, step, run, found)
        return
    steps.hold(tx, step, run)
    _open(tx, lease, cell.id, Kind.DOUBT, found)
    phones.change_health(tx, lease.phone, lambda health: health.after_doubt(cell.runtime_pair))


def take_kill(tx: Transaction, lease: LeaseRow, step: StepRow, run: int, fault: str, if_guilty: Judgement) -> None:
    """Records a run in which the phone was lost. `if_guilty` is the judgement for the cell if it is convicted."""
    steps.fail_and_hold(tx, lease, step, fault, run)
    _open(tx, lease, step.cell_id, Kind.KILL, if_guilty)
    _settle(tx, step.cell_id)


def take_check(tx: Transaction, serial: str, kit: Kit, fault: str | None) -> None:
    """Applies a check to a phone's health, and settles the phone's open incidents by it. No `fault` means a pass."""
    is_its = incidents.c.serial == serial
    if fault is None:
        phones.change_health(tx, serial, lambda health: health.after_passed_check(kit, tx.now))
        for incident in _open_ones(tx, is_its):
            _confirm(tx, incident)
        return
    phone = phones.change_health(tx, serial, lambda health: health.after_failed_check(kit, fault, tx.now))
    for incident in _open_ones(tx, is_its):
        _refute(tx, incident, f"failed the known-good program: {fault}", may_recover=not phone.health.is_quarantined)


def void_overdue(tx: Transaction) -> None:
    """Voids the incidents whose phones have not passed a check in time, so that their cells go on."""
    for incident in _open_ones(tx, incidents.c.opened_at < tx.now - RETURN_TIMEOUT_S):
        _refute(tx, incident, f"did not pass the known-good program within {RETURN_TIMEOUT_S:g} s", may_recover=False)


def _open(tx: Transaction, lease: LeaseRow, cell_id: int, kind: Kind, judgement: Judgement) -> None:
    row = {"cell_id": cell_id, "lease_id": lease.id, "serial": lease.serial, "kind": kind, "state": State.OPEN}
    tx.run(insert(incidents), row | {"judgement": judgement.model_dump_json(), "opened_at": tx.now})


def _open_ones(tx: Transaction, which: ColumnElement[bool]) -> Sequence[AnyRow]:
    return tx.all(select(incidents).where(incidents.c.state == State.OPEN, which).order_by(incidents.c.id))


def _confirm(tx: Transaction, incident: AnyRow) -> None:
    _set(tx, incident, state=State.CONFIRMED)
    if incident.kind == Kind.KILL:
        _settle(tx, incident.cell_id)
    elif (row := steps.waiting(tx, incident.cell_id)) and row.observation_id:
        _give(tx, leases.by_id(tx, incident.lease_id), row, row.observation_id, _judgement(incident))
        jobs.finish_if_complete(tx, row.job_id)


def _refute(tx: Transaction, incident: AnyRow, what_phone_did: str, may_recover: bool) -> None:
    if incident.kind == Kind.DOUBT and (row := steps.waiting(tx, incident.cell_id)) and row.observation_id:
        fault = f"after the run, {incident.serial} {what_phone_did}"
        steps.fail_and_hold(tx, leases.by_id(tx, incident.lease_id), row, fault, row.observation_id)
    may_be_kill = may_recover and _judgement(incident).verdict is Verdict.RUN_ERROR
    _set(tx, incident, **({"kind": Kind.KILL} if may_be_kill else {"state": State.VOID}))
    _settle(tx, incident.cell_id)


def _settle(tx: Transaction, cell_id: int) -> None:
    if (row := steps.waiting(tx, cell_id)) is None:
        return
    its_own = tx.all(select(incidents).where(incidents.c.cell_id == cell_id).order_by(incidents.c.id))
    if any((each.kind, each.state) == (Kind.DOUBT, State.OPEN) for each in its_own):
        return
    kills = [each for each in its_own if each.kind == Kind.KILL and each.state != State.VOID]
    match ruling([(kill.serial, State(kill.state)) for kill in kills], _has_two_phones(tx, cell_id)):
        case Ruling.CONVICT:
            confirmed = [kill for kill in kills if kill.state == State.CONFIRMED]
            verdict = phone_killer(_judgement(confirmed[-1]), [kill.serial for kill in confirmed])
            steps.end_waiting(tx, row, verdict)
        case Ruling.RETRY:
            steps.resume(tx, row)
    jobs.finish_if_complete(tx, row.job_id)


def _has_two_phones(tx: Transaction, cell_id: int) -> bool:
    """Tells whether a phone on which the cell has had no incident could run it."""
    row = cell_facts.cell_by_id(tx, cell_id)
    cell, job = row.key, jobs.by_id(tx, row.job_id)
    kit = builds_and_sdks.kit(
        builds_and_sdks.build_named(tx, cell.build), builds_and_sdks.all_sdks(tx)[cell.runtime_sdk], cell.soc
    )
    tried = set(tx.run(select(incidents.c.serial).where(incidents.c.cell_id == cell_id)).scalars())
    return any(
        phone.fits(cell.soc, jobs.plan_of(job).phones) and phone.can_take_over(kit, job.submitter, tx.now)
        for phone in phones.listed(tx)
        if phone.serial not in tried
    )


def _give(tx: Transaction, lease: LeaseRow, step: StepRow, run: int, judgement: Judgement) -> None:
    steps.complete(tx, lease, {step: run}, AttemptOutcome.OBSERVED)
    steps.conclude(tx, lease, {step.cell_id: judgement})
    if judgement.verdict is Verdict.RUN_ERROR:
        return
    phones.change_health(tx, lease.phone, lambda health: health.after_good_run(tx.now))
    if step.faults:
        elsewhere = (attempts.c.outcome == AttemptOutcome.LAB_FAULT) & (attempts.c.serial != lease.serial)
        for attempt in tx.all(select(attempts).where(attempts.c.cell_id == step.cell_id, elsewhere)):
            _strike(tx, attempt)


def _strike(tx: Transaction, attempt: AnyRow) -> None:
    phones.change_health(tx, attempt.serial, lambda health: health.after_strike(attempt.ended_at, tx.now))


def _judgement(incident: AnyRow) -> Judgement:
    return Judgement.model_validate_json(incident.judgement)


def _set(tx: Transaction, incident: AnyRow, **values: object) -> None:
    tx.run(update(incidents).where(incidents.c.id == incident.id).values(values))
