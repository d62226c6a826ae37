"""The lease for a study's run on a phone, which dumps the tensors inside the failing cell.

The agent gets an ordinary execution with a buffer for them. Only a worker's sandbox reads what comes back.
"""

from hexrig.errors import InputError
from hexrig.observation import Cause, ExecuteObservation
from hexrig.study import PhoneDump, Study
from hexrig.work import ExecuteBatch, Execution, Report
from hexrig_service.lab import builds_and_sdks, phones
from hexrig_service.queue import leases, studies
from hexrig_service.queue.leases import Fence
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.store.states import MAX_ATTEMPTS, LeaseKind, LeaseState
from hexrig_service.triage.origin import Origin
from hexrig_service.work.applicant import Applicant, Granted


def accept(applicant: Applicant, triage: AnyRow, origin: Origin) -> Granted:
    """Leases a phone the program that a waiting study has made, with the failing run's libraries."""
    tx, result, program = applicant.tx, origin.result, studies.study_of(triage).dump_program
    assert program
    lease = applicant.grant(LeaseKind.DUMP)
    studies.take_to_phone(tx, triage, lease.id)
    build, sdk = builds_and_sdks.build_named(tx, result.build), builds_and_sdks.all_sdks(tx)[result.runtime_sdk]
    execution = Execution(
        cell=result.id,
        case=result.case,
        soc=result.soc,
        program=program.program,
        samples=program.samples,
        outputs=program.outputs,
        shared_buffer=origin.recipe.shared_buffer,
        intermediate_bytes=program.intermediate_bytes,
    )
    files = builds_and_sdks.android_files(build, sdk, result.soc)
    return lease, ExecuteBatch(
        build=build, sdk=sdk, executions=(execution,), limits=origin.plan.limits, android_files=files
    )


def take_report(service: Service, fence: Fence, lease: LeaseRow, report: Report) -> None:
    """Gives the study the phone's tensors. A program that fails is not run again, since it may have hung the phone."""
    run = report.steps[0].observation if len(report.steps) == 1 else None
    if not isinstance(run, ExecuteObservation):
        raise InputError(f"the lease {lease.id} takes one report: an execute step")
    with service.database.write() as tx:
        if (triage := studies.held_by(tx, leases.fenced(tx, fence).id)) is None:
            return
        if run.dump and not run.failure:
            dump = PhoneDump(serial=lease.phone, executor=lease.executor, tensors=run.dump)
            studies.take_news(tx, lease.id, Study(phone_dump=dump))
        elif run.failure and not run.beyond_runner:
            may_retry = run.failure.cause is Cause.LAB and not run.lost_phone
            _fail(tx, lease, triage, run.failure.message, may_retry)
        else:
            reason = run.failure.message if run.failure else "its agent sent none"
            studies.go_on_without_phone(tx, triage, f"{lease.phone} gave none: {reason}.")


def give_back(tx: Transaction, lease: LeaseRow, ending: LeaseState, fault: str | None) -> None:
    """Hands the study back to the workers if it has its tensors, and otherwise to the phones."""
    if triage := studies.held_by(tx, lease.id):
        if fault and studies.study_of(triage).awaits_phone:
            _fail(tx, lease, triage, fault, may_retry=True)
        else:
            studies.give_back(tx, triage, None)


def _fail(tx: Transaction, lease: LeaseRow, triage: AnyRow, fault: str, may_retry: bool) -> None:
    """Has the phone checked, without blaming it: this program is not the one that it failed with."""
    result = Origin.of(tx, triage.cell_id).result
    phones.change_health(tx, lease.phone, lambda health: health.after_doubt((result.build, result.runtime_sdk)))
    if may_retry and triage.faults + 1 < MAX_ATTEMPTS:
        studies.give_back(tx, triage, fault)
    else:
        studies.go_on_without_phone(tx, triage, f"The run that dumps them failed on {lease.phone}: {fault}.")
