"""Claims: which work a worker or a phone gets next. Priority, turns and matching are decided here."""

from collections.abc import Sequence
from math import ceil

from sqlalchemy import ColumnElement, select, true, tuple_, update

from hexrig.result import RunOn
from hexrig.toolchain import ToolchainState
from hexrig.work import Claim, CompileBatch, ExecuteBatch, Execution, Lease, Limits, Phone, ProofBatch, Target
from hexrig_service import cell_facts, inventory, jobs, leases, presence
from hexrig_service.database import AnyRow, Transaction
from hexrig_service.schema import batches, cells, steps, toolchains
from hexrig_service.service import Service
from hexrig_service.states import WORKER_QUEUE, StepState

MAX_TARGETS_IN_LEASE = 64
MAX_EXECUTIONS_IN_LEASE = 8
HEARTBEATS_IN_PERIOD = 10

Batch = CompileBatch | ExecuteBatch | ProofBatch


def claim_work(service: Service, claim: Claim) -> Lease | None:
    period_s = service.settings.lease_period_s
    with service.database.write() as tx:
        limits = Limits(timeout_s=service.settings.step_timeout_s, memory_mb=service.settings.step_memory_mb)
        granted = (None if claim.phone else _proofs(tx, claim, limits, period_s)) or _steps(tx, claim, period_s)
    if granted is None:
        return None
    lease, batch = granted
    return Lease(id=lease.id, token=lease.token, heartbeat_interval_s=period_s / HEARTBEATS_IN_PERIOD, batch=batch)


def _proofs(tx: Transaction, claim: Claim, limits: Limits, period_s: float) -> tuple[AnyRow, Batch] | None:
    is_open = (toolchains.c.state == ToolchainState.UNPROVEN) & toolchains.c.lease_id.is_(None)
    build = tx.value(select(toolchains.c.build).where(is_open).limit(1))
    if build is None:
        return None
    lease = leases.grant(tx, claim, None, period_s)
    taken = update(toolchains).where(is_open, toolchains.c.build == build).values(lease_id=lease.id)
    versions = set(tx.run(taken.returning(toolchains.c.sdk)).scalars())
    sdks = {version: sdk for version, sdk in inventory.all_sdks(tx).items() if version in versions}
    return lease, ProofBatch(build=inventory.build_named(tx, build), sdks=sdks, limits=limits)


def _steps(tx: Transaction, claim: Claim, period_s: float) -> tuple[AnyRow, Batch] | None:
    if claim.phone and (claim.phone.problem or not claim.phone.soc):
        return None
    for job in jobs.active(tx):
        plan = jobs.plan_of(job)
        if not job.toolchains_ready or not (chosen := _choose(tx, job.id, plan, claim.phone)):
            continue
        lease = leases.grant(tx, claim, job.id, period_s)
        kind, cell_ids = chosen[0].kind, [step.cell_id for step in chosen]
        taken = (steps.c.kind == kind) & steps.c.cell_id.in_(cell_ids)
        tx.run(update(steps).where(taken).values(state=StepState.LEASED, lease_id=lease.id))
        jobs.mark_served(tx, job.id)
        its_cells = list(cell_facts.cells_by_id(tx, cell_ids).values())
        if kind == "compile":
            return lease, _compile_batch(tx, plan, its_cells)
        return lease, _execute_batch(tx, plan, its_cells, claim.phone)
    return None


def _choose(tx: Transaction, job_id: int, plan: jobs.Plan, phone: Phone | None) -> Sequence[AnyRow]:
    """The job's first step that this claimant can do, and those that can go with it."""
    if phone and (plan.run_on is not RunOn.DEVICE or phone.soc not in plan.socs):
        return ()
    queue = phone.soc if phone else WORKER_QUEUE
    candidates = tx.all(
        select(
            steps.c.cell_id,
            steps.c.kind,
            steps.c.faults,
            cells.c.batch_id,
            cells.c.runtime_sdk,
            batches.c.build,
        )
        .select_from(steps.join(cells, cells.c.id == steps.c.cell_id).join(batches))
        .where(steps.c.job_id == job_id, steps.c.state == StepState.QUEUED, steps.c.queue == queue)
        .where(_has_android_files(tx, plan, phone.soc) if phone and phone.soc else true())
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


def _has_android_files(tx: Transaction, plan: jobs.Plan, soc: str) -> ColumnElement[bool]:
    builds, sdks = inventory.all_builds(tx), inventory.all_sdks(tx)
    usable = [(b, s) for b, s in plan.pairs if not inventory.missing_android_files(builds[b], sdks[s], soc)]
    return tuple_(batches.c.build, cells.c.runtime_sdk).in_(usable)


def _compile_batch(tx: Transaction, plan: jobs.Plan, its_cells: list[AnyRow]) -> CompileBatch:
    first, sdks = its_cells[0], inventory.all_sdks(tx)
    emulate = plan.run_on is RunOn.EMULATOR
    return CompileBatch(
        case=cell_facts.parsed_case(first.case_definition),
        recipe=cell_facts.parsed_recipe(first.recipe_definition),
        build=inventory.build_named(tx, first.build),
        sdks={cell.sdk: sdks[cell.sdk] for cell in its_cells},
        targets=tuple(Target(cell=cell.id, soc=cell.soc, sdk=cell.sdk, emulate=emulate) for cell in its_cells),
        limits=plan.limits,
        plain=plan.plain,
    )


def _execute_batch(tx: Transaction, plan: jobs.Plan, its_cells: list[AnyRow], phone: Phone | None) -> ExecuteBatch:
    first = its_cells[0]
    build, sdk = inventory.build_named(tx, first.build), inventory.all_sdks(tx)[first.runtime_sdk]
    compiled = cell_facts.compile_observations(tx, (cell.id for cell in its_cells))
    executions = [
        Execution.model_validate(
            {
                "cell": cell.id,
                "case": cell.case,
                "soc": cell.soc,
                "program": compiled[cell.id].program,
                "samples": [sample.inputs for sample in compiled[cell.id].samples],
                "outputs": compiled[cell.id].program_outputs,
                "shared_buffer": cell_facts.parsed_recipe(cell.recipe_definition).shared_buffer,
            }
        )
        for cell in its_cells
    ]
    files = inventory.android_files(build, sdk, first.soc) if phone else {}
    return ExecuteBatch(build=build, sdk=sdk, executions=tuple(executions), limits=plan.limits, android_files=files)
