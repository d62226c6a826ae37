"""Takes in reports: stores their artifacts, judges outside any transaction, then commits it all at once."""

from dataclasses import dataclass, field

from sqlalchemy import exists, select

from hexrig.attempt import AttemptOutcome
from hexrig.cell import RunOn
from hexrig.errors import InputError
from hexrig.judging.judge import Observed, diagnostics_of, lab_fault
from hexrig.observation import CompileObservation, ExecuteObservation, Executor, blobs_in
from hexrig.result import Diagnostic, Judgement
from hexrig.work import Report, StepReport
from hexrig_service.lab import known_good, phones, toolchains
from hexrig_service.queue import incidents, jobs, leases, steps
from hexrig_service.results import cell_facts
from hexrig_service.service import Service
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import attempts
from hexrig_service.work import check_reports, proofs, reuse


@dataclass
class _Assessed:
    cell: AnyRow
    observation: Observed
    fault: str | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    judgement: Judgement | None = None
    """None, without a fault, where the cell goes on to its execute step. With one, it is for `incidents`."""


def take_report(service: Service, lease_id: int, report: Report) -> None:
    with service.database.read() as tx:
        lease = leases.fenced(tx, lease_id, report.token)
        is_check = lease.job_id is None and lease.serial is not None
        news = [] if is_check else _unheard(tx, lease_id, report)
        program = known_good.held_by(tx, lease_id) if report.proofs else None
        cells = cell_facts.cells_by_id(tx, {step.cell for step in news})
        compiled = cell_facts.compile_observations(tx, cells)

    service.artifacts.put(report.artifacts)
    for blob in set(blobs_in([report.steps, report.proofs])):
        if not service.artifacts.has(blob):
            raise InputError(f"the artifact {blob.digest} of {blob.size} bytes must be stored before its report")
    if is_check:
        check_reports.take_check(service, lease, report)
    elif program:
        check_reports.take_program(service, program, report)
    elif report.proofs:
        proofs.take_proofs(service, lease_id, report)
    if not news:
        return

    assessed = [_assess(service.artifacts, lease, cells[step.cell], step.observation, compiled) for step in news]
    with service.database.write() as tx:
        leases.fenced(tx, lease_id, report.token)
        for kind in ("compile", "execute"):
            _commit(tx, lease, kind, assessed)
        jobs.finish_if_complete(tx, lease.job_id)
    if any(each.fault for each in assessed):
        service.dispatcher.nudge()


def _unheard(tx: Transaction, lease_id: int, report: Report) -> list[StepReport]:
    """The report without what was heard before, so that sending it twice does no harm."""
    open_kinds = {cell: row.kind for cell, row in steps.held_by(tx, lease_id).items()}
    news = []
    for step in report.steps:
        if open_kinds.get(step.cell) == step.observation.step:
            news.append(step)
            open_kinds[step.cell] = (
                "execute" if step.observation.step == "compile" and not step.observation.failure else ""
            )
        elif not tx.value(select(exists().where(attempts.c.lease_id == lease_id, attempts.c.cell_id == step.cell))):
            raise InputError(f"the {step.observation.step} step of cell {step.cell} is not in the lease {lease_id}")
    return news


def _assess(
    store: ArtifactStore,
    lease: AnyRow,
    cell: AnyRow,
    observation: Observed,
    compiled: dict[int, CompileObservation],
) -> _Assessed:
    if isinstance(observation, ExecuteObservation):
        # What a lease was claimed for is what its evidence counts as, whatever the report says.
        timed_run = observation.timed_run if lease.executor == Executor.DEVICE else None
        facts = {"executor": Executor(lease.executor), "serial": lease.serial, "timed_run": timed_run}
        observation = observation.model_copy(update=facts)
        if lease.serial and observation.lost_phone and observation.failure:
            if_guilty = cell_facts.judge_cell(store, cell, compiled[cell.id], observation)
            return _Assessed(cell, observation, observation.failure.message, judgement=if_guilty)
    else:
        compiled[cell.id] = observation
    if fault := lab_fault(observation, store.read):
        return _Assessed(cell, observation, fault, diagnostics_of(observation, store.read))
    if fault := _incomplete(observation, compiled[cell.id]):
        return _Assessed(cell, observation, fault)
    if isinstance(observation, ExecuteObservation):
        return _Assessed(
            cell, observation, judgement=cell_facts.judge_cell(store, cell, compiled[cell.id], observation)
        )
    if observation.failure or cell.run_on == RunOn.NONE:
        return _Assessed(cell, observation, judgement=cell_facts.judge_cell(store, cell, observation, None))
    return _Assessed(cell, observation)


def _incomplete(observation: Observed, compiled: CompileObservation) -> str | None:
    if observation.failure:
        return None
    if isinstance(observation, CompileObservation):
        is_whole = observation.program and observation.lowering and observation.samples and observation.outputs
        return None if is_whole else "the compile step reported neither a failure nor a program with its references"
    return observation.incompleteness(compiled)


def _commit(tx: Transaction, lease: AnyRow, kind: str, assessed: list[_Assessed]) -> None:
    """Those of one kind of step that the lease still holds."""
    of_kind = [each for each in assessed if each.observation.step == kind]
    held = steps.held_by(tx, lease.id) if of_kind else {}
    observed, judgements, openings = {}, {}, []
    for each in of_kind:
        cell, row = each.cell, held.get(each.cell.id)
        if row is None or row.kind != kind:
            continue
        step = steps.Step.of(row)
        key = row.reuse_key if not each.fault and reuse.is_reusable(each.observation) else None
        observation_id = steps.store_observation(tx, each.observation, key)
        if lease.serial and each.judgement:
            each.judgement = toolchains.flagged(tx, each.judgement, cell.build, cell.runtime_sdk)
        if each.fault:
            _commit_fault(tx, lease, step, observation_id, each.fault, each)
        elif lease.serial and each.judgement:
            incidents.take_verdict(tx, lease, cell, step, observation_id, each.judgement)
        elif each.judgement:
            observed[step], judgements[cell.id] = observation_id, each.judgement
        else:
            observed[step], joins_lease = observation_id, cell.run_on == RunOn.EMULATOR
            run_key = reuse.emulator_key(observation_id) if key and joins_lease else None
            openings.append(steps.Opening(cell, run_key, joins_lease))
    steps.complete(tx, lease, observed, AttemptOutcome.OBSERVED)
    steps.give_verdicts(tx, judgements)
    steps.open_execute_steps(tx, lease, openings)


def _commit_fault(tx: Transaction, lease: AnyRow, step: steps.Step, run: int, fault: str, each: _Assessed) -> None:
    if lease.serial:
        pair = (each.cell.build, each.cell.runtime_sdk)
        phones.change_health(tx, lease.serial, lambda health: health.after_fault(pair, fault))
    if each.judgement:
        incidents.take_kill(tx, lease, step, run, fault, each.judgement)
    else:
        steps.fail(tx, lease, step, AttemptOutcome.LAB_FAULT, fault, run, each.diagnostics)
