"""Takes in the reports on known-good programs: a worker's that made one, and a phone's that ran one."""

from hexrig.errors import InputError
from hexrig.observation import ExecuteObservation
from hexrig.work import CHECK_CELL, Report
from hexrig_service.lab import known_good
from hexrig_service.queue import incidents, leases
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow


def take_program(service: Service, program: AnyRow, report: Report) -> None:
    proof = report.proofs[0]
    fault = known_good.fault_in(service.artifacts, program.soc, proof.compiled, proof.executed)
    with service.database.write() as tx:
        leases.fenced(tx, program.lease_id, report.token)
        if known_good.held_by(tx, program.lease_id) is None:
            return
        if fault:
            known_good.give_back(tx, program, fault)
        else:
            known_good.accept(tx, program, proof.compiled)


def take_check(service: Service, lease: AnyRow, report: Report) -> None:
    if (check := leases.open_check(lease)) is None:
        return
    run = next((step.observation for step in report.steps if step.cell == CHECK_CELL), None)
    if not isinstance(run, ExecuteObservation):
        raise InputError(f"the lease {lease.id} takes one report: the execute step of cell {CHECK_CELL}")
    fault = run.incompleteness(check.program) or known_good.fault_in(service.artifacts, check.soc, check.program, run)
    with service.database.write() as tx:
        if leases.open_check(leases.fenced(tx, lease.id, report.token)):
            leases.close_check(tx, lease.id)
            incidents.take_check(tx, lease.serial, check.kit, fault)
