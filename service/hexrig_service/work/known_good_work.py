"""The lease for a known-good program: a worker compiles the tiny model that phones of one SoC are checked with."""

from hexrig.work import ProofBatch, Report
from hexrig_service.lab import builds_and_sdks, known_good
from hexrig_service.queue import leases
from hexrig_service.queue.leases import Fence
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.store.states import LeaseKind, LeaseState
from hexrig_service.work.applicant import Applicant, Granted


def claim(applicant: Applicant) -> Granted | None:
    """Leases a program that a phone is waiting for. To the worker it is a proof for that SoC."""
    tx = applicant.tx
    if (program := known_good.wanted(tx, applicant.able)) is None:
        return None
    lease, build = applicant.grant(LeaseKind.KNOWN_GOOD), builds_and_sdks.build_named(tx, program.build)
    known_good.take(tx, program, lease.id)
    sdks = {program.sdk: builds_and_sdks.all_sdks(tx)[program.sdk]}
    return lease, ProofBatch(build=build, sdks=sdks, limits=applicant.limits, soc=program.soc)


def take_report(service: Service, fence: Fence, lease: LeaseRow, report: Report) -> None:
    """Keeps the program if it gave the right numbers on the emulator."""
    with service.database.read(snapshot=False) as tx:
        program = known_good.held_by(tx, lease.id)
    if program is None or not report.proofs:
        return
    proof = report.proofs[0]
    fault = known_good.fault_in(service.artifacts, program.soc, proof.compiled, proof.executed)
    with service.database.write() as tx:
        if known_good.held_by(tx, leases.fenced(tx, fence).id) is None:
            return
        if fault:
            known_good.give_back(tx, program, fault)
        else:
            known_good.accept(tx, program, proof.compiled)


def give_back(tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
    """Offers an unreported program again."""
    if program := known_good.held_by(tx, lease.id):
        known_good.give_back(tx, program, fault)
