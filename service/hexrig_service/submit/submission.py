"""Turns a request into a job and its cells, all in one transaction: a refusal queues nothing."""

from functools import partial
from typing import NamedTuple

from hexrig.access import Scope
from hexrig.errors import InputError
from hexrig.inputs.case_file import CheckedCase
from hexrig.job import MAX_CELLS, Asked, CellCount, Job, JobRequest, Purpose
from hexrig.recipe import Recipe
from hexrig.work import Limits
from hexrig_service.access.tokens import Caller
from hexrig_service.compare import comparisons, job_baselines
from hexrig_service.lab import builds_and_sdks, phones, presence, toolchains
from hexrig_service.lab.ability_matching import too_large
from hexrig_service.lab.phone_matching import PhoneChoice
from hexrig_service.queue import job_creation, jobs
from hexrig_service.queue.job_cases import CASES_WITH_CODE, check_uploads, requested_cases, stored_case_ids
from hexrig_service.results import fault_cells, known_issues
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.fields import each_of, in_field
from hexrig_service.store.rows import JobRow
from hexrig_service.submit import idempotency

LARGE_JOB_CELLS = 2000
CASES_AT_ONCE = 1000


class _Runs(NamedTuple):
    """A case with the recipes that it runs at, by their keys."""

    case: CheckedCase
    recipes: dict[str, Recipe]


def submit(service: Service, request: JobRequest, caller: Caller, key: str | None = None) -> Job:
    """Checks a caller's request and queues its job. With an idempotency key that was used before, it gives that job."""
    # Checking many cases takes long, and writers take turns.
    its_cases = _checked_cases(service, request, caller)
    store_ahead(service, request, its_cases)

    def queue(tx: Transaction) -> JobRow:
        # A sweep is not refused for one such case: its cells wait, and end as unserved.
        largest = max(its_cases, key=lambda case: case.memory_mb)
        if largest.memory_mb and (reason := too_large(largest.definition.id, largest.memory_mb, presence.workers(tx))):
            raise InputError(reason, "cases")
        return _submit(tx, service, request, its_cases, caller.name)

    return idempotency.once(service, caller.name, key, request, queue)


def store_ahead(service: Service, request: JobRequest, its_cases: list[CheckedCase]) -> None:
    """Stores a large job's builds, recipes and cases in short turns, so that its own rows need no turn at all."""
    if len(its_cases) * len(request.all_recipes()) * len(request.socs) * len(request.sdks) < LARGE_JOB_CELLS:
        return
    runs = _runs(request, its_cases)
    with service.database.read() as tx:
        plan = _plan(tx, service, request, runs)
    service.database.look_or_write(lambda tx: _store_builds_and_recipes(tx, plan, runs))
    for start in range(0, len(runs), CASES_AT_ONCE):
        service.database.look_or_write(
            partial(stored_case_ids, wanted=[run.case for run in runs[start:][:CASES_AT_ONCE]])
        )


def _store_builds_and_recipes(tx: Transaction, plan: jobs.Plan, runs: list[_Runs]) -> None:
    job_creation.store_builds(tx, plan.builds)
    job_creation.store_recipes(tx, _recipes_of(runs))


def count(service: Service, request: JobRequest, caller: Caller) -> CellCount:
    """Checks a caller's request, and counts the cases and cells that its job would have. Nothing is written."""
    runs = _runs(request, _checked_cases(service, request, caller))
    with service.database.read() as tx:
        return CellCount(cases=len(runs), cells=_plan(tx, service, request, runs).cells)


def _checked_cases(service: Service, request: JobRequest, caller: Caller) -> list[CheckedCase]:
    if any(isinstance(case, CASES_WITH_CODE) for case in request.cases):
        caller.require(Scope.SUBMIT_CODE)
    check_uploads(request, service.artifacts)
    with service.database.read() as tx:
        # The caller brings none of their code.
        with_faults = fault_cells.with_smallest_cases(tx, request)
    return requested_cases(with_faults)


def rehearse(tx: Transaction, service: Service, request: JobRequest) -> None:
    """Raises what submitting a job of the service's own would raise, and leaves nothing written."""
    plan = _plan(tx, service, request, _runs(request, cases_of(tx, request)))
    with tx.connection.begin_nested() as savepoint:
        toolchains.request(tx, [builds_and_sdks.build_named(tx, name) for name in plan.builds], plan.all_sdks)
        savepoint.rollback()


def cases_of(tx: Transaction, request: JobRequest) -> list[CheckedCase]:
    """Gives the cases of a job of the service's own."""
    return requested_cases(fault_cells.with_smallest_cases(tx, request))


def submit_in(
    tx: Transaction, service: Service, request: JobRequest, submitter: str, purpose: Purpose | None = None
) -> JobRow:
    """Queues a job of the service's own, within a transaction. A refusal leaves that transaction as it was."""
    with tx.connection.begin_nested():
        return _submit(tx, service, request, cases_of(tx, request), submitter, purpose)


def _submit(
    tx: Transaction,
    service: Service,
    request: JobRequest,
    its_cases: list[CheckedCase],
    submitter: str,
    purpose: Purpose | None = None,
) -> JobRow:
    runs = _runs(request, its_cases, purpose)
    plan = _plan(tx, service, request, runs)
    if plan.cells < LARGE_JOB_CELLS:
        tx.take_turn()
    _store_builds_and_recipes(tx, plan, runs)
    if plan.fill_baseline:
        tx.in_turn(partial(_prepare_filling, tx, plan))
    job = job_creation.add_job(
        tx,
        plan,
        request.labels,
        name=request.name,
        submitter=submitter,
        priority=request.priority,
        concurrency_group=request.concurrency_group,
        purpose=purpose,
    )
    stored = zip(runs, stored_case_ids(tx, [run.case for run in runs]), strict=True)
    job_creation.add_every_combination(tx, job, [(id_, key) for run, id_ in stored for key in run.recipes])
    known_issues.add_for_job(tx, job.id, request.known_issues, submitter)
    if request.concurrency_group:
        tx.in_turn(partial(jobs.supersede, tx, job))
    return job


def _prepare_filling(tx: Transaction, plan: jobs.Plan) -> None:
    with in_field("baseline"):
        job_baselines.prepare_filling(tx, plan)


def _runs(request: JobRequest, its_cases: list[CheckedCase], purpose: Purpose | None = None) -> list[_Runs]:
    """Gives each case with its recipes, and leaves out those that have none."""
    # A triage tries a case at other precisions on purpose.
    recipes = {
        own: {recipe.key: recipe for recipe in request.recipes_at(None if purpose is Purpose.TRIAGE else own)}
        for own in {case.own_precision for case in its_cases}
    }
    if not (runs := [_Runs(case, its) for case in its_cases if (its := recipes[case.own_precision])]):
        own = ", ".join(sorted(map(str, recipes)))
        raise InputError(f"each of these cases has a precision of its own ({own}), and none is the job's", "precisions")
    return runs


def _recipes_of(runs: list[_Runs]) -> dict[str, Recipe]:
    return {key: recipe for run in runs for key, recipe in run.recipes.items()}


def _plan(tx: Transaction, service: Service, request: JobRequest, runs: list[_Runs]) -> jobs.Plan:
    builds = each_of("builds", request.builds or [service.default_build], lambda n: builds_and_sdks.build_named(tx, n))
    sdks = each_of("sdks", request.sdks, lambda text: toolchains.resolve_sdk_for(tx, text, builds))
    with in_field("runtime_sdk"):
        runtime_sdk = request.runtime_sdk and toolchains.resolve_sdk_for(tx, request.runtime_sdk, builds)
    settings = service.settings
    entries = (entry.strip() if isinstance(entry, str) else entry.id for entry in request.cases)
    plan = jobs.Plan(
        asked=Asked.of(entries, _recipes_of(runs)),
        builds=[build.name for build in builds],
        sdks=sdks,
        socs=list(dict.fromkeys(request.socs)),
        run_on=request.run_on,
        batches=sum(len(run.recipes) for run in runs) * len(builds),
        baseline=_baseline(tx, request),
        fill_baseline=request.fill_baseline,
        confirm=request.baseline is not None if request.confirm is None else request.confirm,
        fail_on_drift=request.fail_on_drift,
        fresh=request.fresh,
        rerun_every=request.rerun_every,
        plain=request.plain,
        trace=request.trace,
        limits=Limits(
            timeout_s=request.timeout_s or settings.step_timeout_s,
            memory_mb=request.memory_mb or settings.step_memory_mb,
        ),
        unserved_timeout_s=(
            settings.unserved_timeout_s if request.unserved_timeout_s is None else request.unserved_timeout_s
        ),
        queue_timeout_s=request.queue_timeout_s or settings.queue_timeout_s,
        phones=_phone_choice(tx, request),
        runtime_sdk=runtime_sdk,
        latency=request.latency,
    )
    if plan.cells > MAX_CELLS:
        raise InputError(f"this job has {plan.cells:,} cells, and the limit is {MAX_CELLS:,}; split it")
    return plan


def _baseline(tx: Transaction, request: JobRequest) -> str | None:
    if request.baseline is None:
        return None
    if not request.fill_baseline:
        return str(comparisons.with_results(tx, request.baseline, "baseline"))
    with in_field("baseline"):
        return str(comparisons.resolved(tx, request.baseline))


def _phone_choice(tx: Transaction, request: JobRequest) -> PhoneChoice:
    if request.serial:
        with in_field("serial"):
            phone = phones.find(tx, request.serial)
        if phone.soc and (others := [soc for soc in request.socs if soc != phone.soc]):
            raise InputError(f"the phone {phone.serial} has {phone.soc}, so it cannot run {others[0]}", "socs")
    return PhoneChoice(serial=request.serial, tags=tuple(request.tags), pool=request.pool)
