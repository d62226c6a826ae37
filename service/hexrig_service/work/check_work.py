"""The lease for a phone's check: it runs the known-good program, or is reconnected or rebooted after failing that."""

from hexrig.errors import InputError
from hexrig.observation import CompileObservation, ExecuteObservation
from hexrig.record import Record
from hexrig.toolchain import ToolchainState
from hexrig.work import CHECK_CELL, ExecuteBatch, Execution, Remedy, Report
from hexrig_service.lab import builds_and_sdks, known_good, phones
from hexrig_service.lab.phone_health import Health, Kit, Pair
from hexrig_service.queue import incidents, leases
from hexrig_service.queue.leases import Fence
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.store.states import LeaseKind, LeaseState
from hexrig_service.work.applicant import Applicant, Granted

# A tiny model that takes longer than this has hung.
CHECK_TIMEOUT_S = 60.0


class Check(Record):
    """What a phone was given to prove itself with. Its lease keeps this until it is reported."""

    kit: Kit
    soc: str
    program: CompileObservation


def claim(applicant: Applicant, kit: Kit, soc: str) -> Granted | None:
    """Leases a run of the known-good program. Gives None, and asks for that program, if no worker has made it yet."""
    tx = applicant.tx
    program = known_good.request(tx, kit.pair, soc)
    if program.state != ToolchainState.READY:
        return None
    build, sdk = builds_and_sdks.build_named(tx, kit.build), builds_and_sdks.all_sdks(tx)[kit.sdk]
    check = Check(kit=kit, soc=soc, program=known_good.compiled(program))
    return applicant.grant(LeaseKind.CHECK, open_check=check.model_dump_json(exclude_none=True)), ExecuteBatch(
        build=build,
        sdk=sdk,
        executions=(Execution.of(CHECK_CELL, known_good.CASE_NAME, soc, check.program),),
        limits=applicant.limits.model_copy(update={"timeout_s": CHECK_TIMEOUT_S}),
        android_files=builds_and_sdks.android_files(build, sdk, soc),
    )


def claim_remedy(applicant: Applicant, remedy: Remedy, last_tried: Pair) -> Granted:
    """Leases a remedy, which has nothing to report: the next check tells whether it helped."""
    tx, lease = applicant.tx, applicant.grant(LeaseKind.CHECK)
    phones.change_health(tx, lease.phone, Health.after_remedy)
    build, sdk = builds_and_sdks.build_named(tx, last_tried[0]), builds_and_sdks.all_sdks(tx)[last_tried[1]]
    return lease, ExecuteBatch(build=build, sdk=sdk, executions=(), limits=applicant.limits, remedy=remedy)


def take_report(service: Service, fence: Fence, lease: LeaseRow, report: Report) -> None:
    """Judges the phone by its run, which also settles the incidents that waited for it."""
    if (check := open_check(lease)) is None:
        return
    run = next((step.observation for step in report.steps if step.cell == CHECK_CELL), None)
    if not isinstance(run, ExecuteObservation):
        raise InputError(f"the lease {lease.id} takes one report: the execute step of cell {CHECK_CELL}")
    fault = run.incompleteness(check.program) or known_good.fault_in(service.artifacts, check.soc, check.program, run)
    with service.database.write() as tx:
        if leases.fenced(tx, fence).open_check:
            leases.close_check(tx, lease)
            incidents.take_check(tx, lease.phone, check.kit, fault)


def give_back(tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
    """Counts a fault that the agent named as a failed check. A silent agent only makes the phone suspect."""
    if not fault:
        return
    if (check := open_check(lease)) and ending is LeaseState.RELEASED:
        incidents.take_check(tx, lease.phone, check.kit, fault)
    else:
        phones.change_health(tx, lease.phone, lambda health: health.after_fault(None, fault))


def open_check(lease: LeaseRow) -> Check | None:
    """Gives the check that a lease has yet to report, if it has one."""
    return Check.model_validate_json(lease.open_check) if lease.open_check else None
