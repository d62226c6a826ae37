"""Picks a job's next steps in a queue, and makes a lease's batch of them."""

from math import ceil
from typing import NamedTuple

from sqlalchemy import ColumnElement, select

from hexrig.cell import RunOn
from hexrig.values.memory import is_large
from hexrig.work import Batch, CompileBatch, ExecuteBatch, Execution, Limits, ScoreBatch, Scoring, Target
from hexrig_service.lab import builds_and_sdks, presence
from hexrig_service.lab.phone_health import Pair
from hexrig_service.queue import jobs
from hexrig_service.results import cell_facts
from hexrig_service.results.cell_facts import CellRow
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import JobRow, StepKind
from hexrig_service.store.schema import batches, cases, cells, steps
from hexrig_service.store.states import StepState

MAX_TARGETS_IN_LEASE = 64
MAX_EXECUTIONS_IN_LEASE = 8


class Offer(NamedTuple):
    """Steps of one job and one kind that can go into a lease together."""

    job: JobRow
    queue: str
    kind: StepKind
    cell_ids: list[int]
    runtime_pair: Pair
    """The build and the runtime SDK of the first. Execute steps all have the same."""


def choose(tx: Transaction, job: JobRow, queue: str, which: ColumnElement[bool]) -> Offer | None:
    """Picks the job's first queued step that meets a condition, and those that can go with it."""
    candidates = tx.all(
        select(steps.c.cell_id, steps.c.kind, steps.c.faults, cells.c.batch_id, cells.c.runtime_sdk, batches.c.build)
        .select_from(steps.join(cells, cells.c.id == steps.c.cell_id).join(batches))
        .where(steps.c.job_id == job.id, steps.c.state == StepState.QUEUED, steps.c.queue == queue, which)
        .order_by(steps.c.cell_id)
        .limit(MAX_TARGETS_IN_LEASE)
    )
    if not candidates:
        return None
    first, plan = candidates[0], jobs.plan_of(job)
    pair = (first.build, first.runtime_sdk)
    alike = [step for step in candidates if step.kind == first.kind and not step.faults]
    if first.faults:
        chosen = [first]
    elif first.kind == "execute":
        chosen = [step for step in alike if (step.build, step.runtime_sdk) == pair][:MAX_EXECUTIONS_IN_LEASE]
    elif first.kind == "score":
        chosen = [step for step in alike if (step.batch_id, step.runtime_sdk) == (first.batch_id, first.runtime_sdk)]
        chosen = chosen[:MAX_EXECUTIONS_IN_LEASE]
    else:
        # A job with fewer batches than there are slots is cut finer, so that it still uses them all.
        pieces = max(1, presence.worker_slots(tx) // plan.batches)
        if pieces > 1 and is_large(_needed_mb(tx, first.batch_id)):
            # Each piece would load and quantize the model again.
            pieces = 1
        chosen = [step for step in alike if step.batch_id == first.batch_id][: ceil(plan.targets / pieces)]
    return Offer(job, queue, first.kind, [step.cell_id for step in chosen], pair)


def _needed_mb(tx: Transaction, batch_id: int) -> int:
    return int(tx.value(select(cases.c.memory_mb).select_from(batches.join(cases)).where(batches.c.id == batch_id)))


def batch_of(tx: Transaction, offer: Offer) -> Batch:
    """Describes the offered steps to their holder."""
    plan, its_cells = jobs.plan_of(offer.job), list(cell_facts.cells_by_id(tx, offer.cell_ids).values())
    if offer.kind == "score":
        return _score_batch(tx, plan, its_cells)
    return _compile_batch(tx, plan, its_cells) if offer.kind == "compile" else _execute_batch(tx, plan, its_cells)


def _score_batch(tx: Transaction, plan: jobs.Plan, its_cells: list[CellRow]) -> ScoreBatch:
    first, ids = its_cells[0], [cell.id for cell in its_cells]
    compiled, executed = cell_facts.compile_observations(tx, ids), cell_facts.execute_observations(tx, ids)
    return ScoreBatch(
        case=first.case,
        build=builds_and_sdks.build_named(tx, first.key.build),
        sdk=builds_and_sdks.all_sdks(tx)[first.key.sdk],
        scorings=tuple(Scoring.of(cell.id, cell.key.soc, compiled[cell.id], executed[cell.id]) for cell in its_cells),
        limits=_limits(plan, its_cells),
    )


def _execute_batch(tx: Transaction, plan: jobs.Plan, its_cells: list[CellRow]) -> ExecuteBatch:
    first = its_cells[0].key
    build, sdk = builds_and_sdks.build_named(tx, first.build), builds_and_sdks.all_sdks(tx)[first.runtime_sdk]
    compiled = cell_facts.compile_observations(tx, (cell.id for cell in its_cells))
    executions = [
        Execution.of(cell.id, cell.key.case, cell.key.soc, compiled[cell.id], cell.recipe.shared_buffer)
        for cell in its_cells
    ]
    return ExecuteBatch(
        build=build,
        sdk=sdk,
        executions=tuple(executions),
        limits=_limits(plan, its_cells),
        android_files=builds_and_sdks.android_files(build, sdk, first.soc) if plan.run_on is RunOn.DEVICE else {},
        latency=plan.latency,
    )


def _compile_batch(tx: Transaction, plan: jobs.Plan, its_cells: list[CellRow]) -> CompileBatch:
    first, sdks = its_cells[0], builds_and_sdks.all_sdks(tx)
    emulate, why_plain = plan.run_on is RunOn.EMULATOR, plan.why_plain(tx)
    return CompileBatch(
        case=first.case,
        recipe=first.recipe,
        build=builds_and_sdks.build_named(tx, first.key.build),
        sdks={cell.key.sdk: sdks[cell.key.sdk] for cell in its_cells},
        targets=tuple(Target(cell=cell.id, soc=cell.key.soc, sdk=cell.key.sdk, emulate=emulate) for cell in its_cells),
        limits=_limits(plan, its_cells),
        plain=why_plain is not None,
        why_plain=why_plain,
        traces=plan.trace,
    )


def _limits(plan: jobs.Plan, its_cells: list[CellRow]) -> Limits:
    return plan.limits.for_need(max(cell.memory_mb for cell in its_cells))
