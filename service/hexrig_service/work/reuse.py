"""Judges an unchanged cell from stored observations, without a compile or a run.

The key is made here, when a worker has said what it would compile with, so it holds for a checkout as it
is at that moment. Only workers' outcomes that would come again are kept under a key: never a lab fault,
a crash, a breach of limits, a run on a phone, or a case whose weights come from outside its definition. An
observation is not reused if one of its files is missing or damaged.

A cell of a patched build can also take the result of another build, once its worker has found that both make the very
same calls into QNN. That result is then copied under its own key.
"""

from dataclasses import dataclass, replace

from pydantic_core import from_json
from sqlalchemy import bindparam, select

from hexrig.attempt import AttemptOutcome
from hexrig.cell import RunOn
from hexrig.judging.diagnosis.rules.host import HOST_MEMORY
from hexrig.judging.lab_faults import Observed
from hexrig.observation import Cause, CompileObservation, ExecuteObservation
from hexrig.record import digest_of
from hexrig.result import Judgement, Verdict
from hexrig.values.durations import DAY_S
from hexrig.work import Environment, Remaining
from hexrig_service.queue import jobs, leases, steps
from hexrig_service.queue.leases import Fence
from hexrig_service.results import cell_facts
from hexrig_service.results.cell_facts import CellRow
from hexrig_service.service import Service
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.rows import LeaseRow, StepRow
from hexrig_service.store.schema import observations
from hexrig_service.work import lost_files

HALF_KEY = 32
BUILDS_COMPARED = 4
SAME_CALLS = "Its calls into QNN are those of a result from another build, so it was not compiled again."
_OF_OTHER_BUILDS = (
    select(observations)
    .where(observations.c.reuse_key.between(bindparam("lowest"), bindparam("highest")))
    .order_by(observations.c.id.desc())
    .limit(BUILDS_COMPARED)
)


def is_reusable(observation: Observed) -> bool:
    """Tells whether the same work would give this observation again, so that it may be kept under a key."""
    would_recur = observation.failure is None or observation.failure.cause is Cause.EXCEPTION
    return would_recur and (not isinstance(observation, CompileObservation) or observation.self_contained)


def compile_key(cell: CellRow, environment: Environment, plain: bool, traced: bool = False) -> str:
    """Gives the key for reusing a compile step: a digest of all that its observation depends on.

    Its first half is the same for builds that differ only in the backend's Python.
    """
    what = [cell.key.case, cell.program_digest, cell.key.recipe, cell.key.soc, plain, *(["traced"] if traced else [])]

    def digest_with(build_digest: str) -> str:
        with_what = [build_digest, environment.sdk_digests.get(cell.key.sdk), cell.key.sdk]
        return digest_of([what, with_what, environment.host_cpu, environment.pipeline_digest])

    native = digest_with(environment.native_digest or environment.build_digest)
    return native[:HALF_KEY] + digest_with(environment.build_digest)[HALF_KEY:]


def emulator_key(compile_observation_id: int) -> str:
    """Gives the key for reusing the emulator's run of one stored program."""
    return f"emulator:{compile_observation_id}"


def _must_run(key: str, plan: jobs.Plan, submitted_at: float) -> bool:
    """Tells whether a cell must run anew, because its job is fresh or it is in the day's rotating sample.

    That sample finds whatever the key misses within `rerun_every` days.
    """
    day = int(submitted_at // DAY_S)
    return plan.fresh or (plan.rerun_every is not None and (int(key, 16) + day) % plan.rerun_every == 0)


@dataclass(frozen=True)
class _Hit:
    cell: CellRow
    compiled_id: int
    executed_id: int | None
    judgement: Judgement | None
    """None where the program is reused but must still be run, or where its run is too large to be judged here."""
    copy: tuple[CompileObservation, ExecuteObservation | None] | None = None
    """The observations to store under the cell's own key, if they are another build's."""


def reuse_stored(service: Service, fence: Fence, environment: Environment) -> Remaining:
    """Completes the lease's steps whose observations are stored, and tells the worker which are left to compile."""
    with service.database.read() as tx:
        held = _compile_steps(tx, leases.fenced(tx, fence))
        if not held:
            return Remaining(to_compile=())
        job = jobs.by_id(tx, next(iter(held.values())).job_id)
        plan = jobs.plan_of(job)
        cells = cell_facts.cells_by_id(tx, held)
        is_plain = plan.why_plain(tx) is not None
        keys = {cell.id: compile_key(cell, environment, is_plain, plan.trace) for cell in cells.values()}
        reusable = {cell: key for cell, key in keys.items() if not _must_run(key, plan, job.created_at)}
        by_key = _latest(tx, list(reusable.values()))
        compiles = {cell: by_key[key] for cell, key in reusable.items() if key in by_key}
        others = reusable.keys() - compiles.keys() if environment.native_digest and not is_plain else ()
        known = {(cell, calls): row for cell in others for calls, row in _by_calls(tx, keys[cell]).items()}
        compiles |= {cell: known[cell, calls] for cell, calls in environment.calls.items() if (cell, calls) in known}
        runs = _latest(tx, [emulator_key(row.id) for row in compiles.values() if plan.run_on is RunOn.EMULATOR])
    hits = [_hit(service, cells[cell], row, runs, row.reuse_key != keys[cell]) for cell, row in compiles.items()]
    with service.database.write() as tx:
        lease = leases.fenced(tx, fence)
        held = _compile_steps(tx, lease)
        taken = {held.pop(hit.cell.id): hit for hit in hits if hit and hit.cell.id in held}
        _commit(tx, lease, {step: _with_own_copy(tx, hit, keys[hit.cell.id]) for step, hit in taken.items()})
        steps.set_reuse_keys(tx, {step: keys[cell] for cell, step in held.items()})
        jobs.finish_if_complete(tx, job.id)
    return Remaining(to_compile=tuple(held), known_calls=() if environment.calls else tuple(known))


def _by_calls(tx: Transaction, key: str) -> dict[str, AnyRow]:
    """Gives the latest results of the cell from builds that differ only in Python, by the digests of their calls."""
    bounds = {"lowest": key[:HALF_KEY] + "0" * HALF_KEY, "highest": key[:HALF_KEY] + "f" * HALF_KEY}
    found = ((from_json(row.facts), row) for row in reversed(tx.all(_OF_OTHER_BUILDS, bounds)))
    return {facts["calls_digest"]: row for facts, row in found if "calls_digest" in facts and "failure" not in facts}


def _with_own_copy(tx: Transaction, hit: _Hit, key: str) -> _Hit:
    if hit.copy is None:
        return hit
    compiled, executed = hit.copy
    compiled_id = steps.store_observation(tx, compiled, key)
    executed_id = steps.store_observation(tx, executed, emulator_key(compiled_id)) if executed else None
    return replace(hit, compiled_id=compiled_id, executed_id=executed_id)


def _compile_steps(tx: Transaction, lease: LeaseRow) -> dict[int, StepRow]:
    return {cell: step for cell, step in steps.held_by(tx, lease.id).items() if step.kind == "compile"}


def _latest(tx: Transaction, keys: list[str]) -> dict[str, AnyRow]:
    query = select(observations).where(observations.c.reuse_key.in_(keys)).order_by(observations.c.id)
    return {row.reuse_key: row for row in tx.all(query)} if keys else {}


def _hit(service: Service, cell: CellRow, stored: AnyRow, runs: dict[str, AnyRow], is_anothers: bool) -> _Hit | None:
    compiled = CompileObservation.model_validate_json(stored.facts)
    if is_anothers:
        compiled = compiled.model_copy(update={"path_reason": SAME_CALLS, "plain_check": None})
    run = runs.get(emulator_key(stored.id))
    executed = ExecuteObservation.model_validate_json(run.facts) if run else None
    if executed and compiled.scores and not (executed.failure or executed.scores):
        # Its scores stand in a step of another cell.
        run = executed = None
    # A pipeline without `adjustments` is that of 0.1.0, which could not tell a full disk from a fault of the program.
    if compiled.adjustments is None and (compiled.failure or (executed and executed.failure)):
        return None
    if lost_files.are_lost(service.artifacts, compiled, executed):
        return None
    copy = (compiled, executed) if is_anothers else None
    if not (run or compiled.failure or cell.key.run_on is RunOn.NONE):
        return _Hit(cell, stored.id, None, None, copy)
    if run and cell_facts.is_large(executed):
        return _Hit(cell, stored.id, run.id, None, copy)
    judgement = cell_facts.judge_cell(service.artifacts, cell, compiled, executed)
    return _Hit(cell, stored.id, run.id if run else None, judgement, copy) if may_stand(judgement) else None


def may_stand(judgement: Judgement) -> bool:
    """Tells whether a verdict from stored observations holds without a new run."""
    # A failed allocation may be the model's fault or the host's.
    is_of_memory = any(each.kind == HOST_MEMORY.name for each in judgement.diagnostics)
    return judgement.verdict is not Verdict.INFRA_ERROR and not is_of_memory


def _commit(tx: Transaction, lease: LeaseRow, by_step: dict[StepRow, _Hit]) -> None:
    hits, compiles = by_step.values(), {step: hit.compiled_id for step, hit in by_step.items()}
    runs = {step._replace(kind="execute"): hit.executed_id for step, hit in by_step.items() if hit.executed_id}
    steps.complete(tx, lease, compiles, AttemptOutcome.REUSED)
    steps.open_execute_steps(tx, lease, filter(None, map(_opening, hits)))
    for step in [
        step._replace(kind="execute") for step, hit in by_step.items() if hit.executed_id and not hit.judgement
    ]:
        steps.set_aside(tx, lease, step, None, runs.pop(step))
    steps.complete(tx, lease, runs, AttemptOutcome.REUSED)
    steps.give_verdicts(tx, {hit.cell.id: hit.judgement for hit in hits if hit.judgement}, reused=True)


def _opening(hit: _Hit) -> steps.Opening | None:
    if hit.executed_id:
        return steps.Opening(hit.cell, None, joins_lease=True)
    if hit.judgement:
        return None
    key = emulator_key(hit.compiled_id) if hit.cell.key.run_on is RunOn.EMULATOR else None
    return steps.Opening(hit.cell, key, joins_lease=False)
