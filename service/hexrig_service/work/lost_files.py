"""Has programs compiled again when their stored files are missing or damaged, since no retry of a run mends those."""

from typing import NamedTuple

from hexrig.observation import CompileObservation, ExecuteObservation, blobs_in
from hexrig_service.lab import known_good
from hexrig_service.queue import leases, steps
from hexrig_service.queue.leases import Fence
from hexrig_service.results import cell_facts
from hexrig_service.service import Service
from hexrig_service.store import schema
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.work import check_work


class Lost(NamedTuple):
    """The programs of a lease that have lost a file: those of some cells, or the known-good one of a check."""

    cell_ids: list[int]
    check: check_work.Check | None


def are_lost(store: ArtifactStore, *observed: CompileObservation | ExecuteObservation | None) -> bool:
    """Tells whether any file of these observations is missing or damaged. It reads them all."""
    return not all(map(store.has_sound, set(blobs_in(observed))))


def of_lease(service: Service, fence: Fence) -> Lost | None:
    """Checks the files of the programs that a lease has yet to run or score. Gives None if all are sound."""
    with service.database.read() as tx:
        check = check_work.open_check(leases.fenced(tx, fence))
        runs = [cell for cell, step in steps.held_by(tx, fence.lease_id).items() if step.kind != "compile"]
        compiled = cell_facts.compile_observations(tx, runs)
        executed = cell_facts.execute_observations(tx, runs)
    cell_ids = [cell for cell, each in compiled.items() if are_lost(service.artifacts, each, executed.get(cell))]
    lost_check = check if check and are_lost(service.artifacts, check.program) else None
    return Lost(cell_ids, lost_check) if cell_ids or lost_check else None


def make_again(tx: Transaction, lease: LeaseRow, lost: Lost, fault: str) -> None:
    """Asks for the lost programs to be compiled again. The fault counts against no phone."""
    for cell, step in steps.held_by(tx, lease.id).items():
        if cell in lost.cell_ids:
            steps.compile_again(tx, lease, step, fault)
    if lost.check and (program := known_good.find(tx, lost.check.kit.pair, lost.check.soc)):
        known_good.forget(tx, schema.known_good.c.id == program.id)
