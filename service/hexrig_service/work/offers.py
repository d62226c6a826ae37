"""Picks a job's next steps in a queue, and makes a lease's batch of them."""

from collections.abc import Sequence
from math import ceil

from sqlalchemy import ColumnElement, select, update

from hexrig.cell import RunOn
from hexrig.observation import CompileObservation
from hexrig.work import Batch, CompileBatch, ExecuteBatch, Execution, Target
from hexrig_service.lab import builds_and_sdks, presence
from hexrig_service.queue import jobs, leases, turns
from hexrig_service.queue.leases import Applicant
from hexrig_service.results import cell_facts
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import batches, cells, steps
from hexrig_service.store.states import StepState

MAX_TARGETS_IN_LEASE = 64
MAX_EXECUTIONS_IN_LEASE = 8

Granted = tuple[AnyRow, Batch]


def choose(tx: Transaction, job_id: int, plan: jobs.Plan, queue: str, *which: ColumnElement[bool]) -> Sequence[AnyRow]:
    """The job's first such step, and those that can go with it."""
    candidates = tx.all(
        select(steps.c.cell_id, steps.c.kind, steps.c.faults, cells.c.batch_id, cells.c.runtime_sdk, batches.c.build)
        .select_from(steps.join(cells, cells.c.id == steps.c.cell_id).join(batches))
        .where(steps.c.job_id == job_id, steps.c.state == StepState.QUEUED, steps.c.queue == queue, *which)
        .order_by(steps.c.cell_id)
        .limit(MAX_TARGETS_IN_LEASE)
    )
    if not candidates or candidates[0].faults:
        return candidates[:1]
    first = candidates[0]
    alike = [step for step in candidates if step.kind == first.kind and not step.faults]
    if first.kind == "execute":
        toolchain = (first.build, first.runtime_sdk)
        return [step for step in alike if (step.build, step.runtime_sdk) == toolchain][:MAX_EXECUTIONS_IN_LEASE]
    # A job with fewer batches than there are slots is cut finer, so that it still uses them all.
    pieces = max(1, presence.worker_slots(tx) // plan.batches)
    return [step for step in alike if step.batch_id == first.batch_id][: ceil(plan.targets / pieces)]


def lease_steps(
    tx: Transaction, claim: Applicant, job: AnyRow, chosen: Sequence[AnyRow], queue: str, period_s: float
) -> Granted:
    lease, plan = leases.grant(tx, claim, job.id, period_s), jobs.plan_of(job)
    kind, cell_ids = chosen[0].kind, [step.cell_id for step in chosen]
    taken = (steps.c.kind == kind) & steps.c.cell_id.in_(cell_ids)
    tx.run(update(steps).where(taken).values(state=StepState.LEASED, lease_id=lease.id))
    jobs.mark_served(tx, job.id)
    turns.take(tx, job.submitter, queue, lease.id)
    its_cells = list(cell_facts.cells_by_id(tx, cell_ids).values())
    return lease, _compile_batch(tx, plan, its_cells) if kind == "compile" else _execute_batch(tx, plan, its_cells)


def execution(cell: int, case: str, soc: str, compiled: CompileObservation, shared_buffer: bool = False) -> Execution:
    assert compiled.program
    return Execution(
        cell=cell,
        case=case,
        soc=soc,
        program=compiled.program,
        samples=tuple(sample.inputs for sample in compiled.samples),
        outputs=compiled.program_outputs,
        shared_buffer=shared_buffer,
    )


def _execute_batch(tx: Transaction, plan: jobs.Plan, its_cells: list[AnyRow]) -> ExecuteBatch:
    first = its_cells[0]
    build, sdk = builds_and_sdks.build_named(tx, first.build), builds_and_sdks.all_sdks(tx)[first.runtime_sdk]
    compiled = cell_facts.compile_observations(tx, (cell.id for cell in its_cells))
    executions = []
    for cell in its_cells:
        recipe = cell_facts.parsed_recipe(cell.recipe_definition)
        executions.append(execution(cell.id, cell.case, cell.soc, compiled[cell.id], recipe.shared_buffer))
    return ExecuteBatch(
        build=build,
        sdk=sdk,
        executions=tuple(executions),
        limits=plan.limits,
        android_files=builds_and_sdks.android_files(build, sdk, first.soc) if plan.run_on is RunOn.DEVICE else {},
        latency=plan.latency,
    )


def _compile_batch(tx: Transaction, plan: jobs.Plan, its_cells: list[AnyRow]) -> CompileBatch:
    first, sdks = its_cells[0], builds_and_sdks.all_sdks(tx)
    emulate = plan.run_on is RunOn.EMULATOR
    return CompileBatch(
        case=cell_facts.parsed_case(first.case_definition),
        recipe=cell_facts.parsed_recipe(first.recipe_definition),
        build=builds_and_sdks.build_named(tx, first.build),
        sdks={cell.sdk: sdks[cell.sdk] for cell in its_cells},
        targets=tuple(Target(cell=cell.id, soc=cell.soc, sdk=cell.sdk, emulate=emulate) for cell in its_cells),
        limits=plan.limits,
        plain=plan.plain,
    )
