"""Turns a request into a job and its cells, all in one transaction: a refusal queues nothing."""

import secrets
from itertools import product

from sqlalchemy import Subquery, insert, literal, select, true, union_all

from hexrig.errors import InputError
from hexrig.job import MAX_CELLS, Job, JobRequest, JobState
from hexrig.recipe import Recipe
from hexrig.result import RunOn
from hexrig.toolchain import ToolchainState
from hexrig.work import Limits
from hexrig_service import comparisons, inventory, jobs, known_good, phones, schema, toolchains
from hexrig_service.database import AnyRow, Transaction
from hexrig_service.fields import each_of, in_field
from hexrig_service.job_cases import requested_cases, stored_case_ids
from hexrig_service.job_view import job_view
from hexrig_service.lab_phone import PhoneChoice
from hexrig_service.schema import batches, cells, recipes, steps
from hexrig_service.service import Service
from hexrig_service.states import WORKER_QUEUE, StepState


def submit(service: Service, request: JobRequest, submitter: str) -> Job:
    with service.database.write() as tx:
        job = job_view(tx, submit_in(tx, service, request, submitter))
    service.dispatcher.nudge()
    return job


def submit_in(tx: Transaction, service: Service, request: JobRequest, submitter: str) -> AnyRow:
    """A refusal leaves the caller's transaction as it was. The caller nudges the dispatcher after its commit."""
    its_cases, its_recipes = requested_cases(request), request.all_recipes()
    with tx.connection.begin_nested():
        builds = each_of("builds", request.builds or [service.default_build], lambda n: inventory.build_named(tx, n))
        sdks = each_of("sdks", request.sdks, lambda text: toolchains.resolve_sdk_for(tx, text, builds))
        with in_field("runtime_sdk"):
            runtime_sdk = request.runtime_sdk and toolchains.resolve_sdk_for(tx, request.runtime_sdk, builds)
        baseline = None if request.baseline is None else comparisons.with_results(tx, request.baseline, "baseline")
        settings = service.settings
        plan = jobs.Plan(
            builds=[build.name for build in builds],
            sdks=sdks,
            socs=list(dict.fromkeys(request.socs)),
            run_on=request.run_on,
            batches=len(its_cases) * len(its_recipes) * len(builds),
            baseline=None if baseline is None else str(baseline),
            fresh=request.fresh,
            rerun_every=request.rerun_every,
            plain=request.plain,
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
        if (count := plan.batches * plan.targets) > MAX_CELLS:
            raise InputError(f"this job has {count:,} cells, and the limit is {MAX_CELLS:,}; split it")
        is_ready = all(each.state is ToolchainState.READY for each in toolchains.request(tx, builds, plan.all_sdks))
        if plan.run_on is RunOn.DEVICE:
            known_good.retry_refused(tx)
        public_id = secrets.token_hex(6)
        row = {
            "public_id": public_id,
            "name": request.name,
            "submitter": submitter,
            "priority": request.priority,
        }
        row |= {"state": JobState.QUEUED, "plan": plan.model_dump_json(), "toolchains_ready": is_ready}
        job_id = tx.value(insert(schema.jobs).values(created_at=tx.now, **row).returning(schema.jobs.c.id))
        for key, value in request.labels.items():
            tx.run(insert(schema.labels).values(job_id=job_id, key=key, value=value))
        _insert_cells(tx, job_id, plan, stored_case_ids(tx, its_cases), _recipe_keys(tx, its_recipes))
    return jobs.find(tx, public_id)


def _phone_choice(tx: Transaction, request: JobRequest) -> PhoneChoice:
    if request.serial:
        with in_field("serial"):
            phone = phones.find(tx, request.serial)
        if phone.soc and (others := [soc for soc in request.socs if soc != phone.soc]):
            raise InputError(f"the phone {phone.serial} has {phone.soc}, so it cannot run {others[0]}", "socs")
    return PhoneChoice(serial=request.serial, tags=tuple(request.tags), pool=request.pool)


def _recipe_keys(tx: Transaction, wanted: list[Recipe]) -> list[str]:
    for recipe in wanted:
        if not tx.value(select(recipes.c.key).where(recipes.c.key == recipe.key)):
            tx.run(insert(recipes).values(key=recipe.key, definition=recipe.model_dump_json()))
    return [recipe.key for recipe in wanted]


def _insert_cells(tx: Transaction, job_id: int, plan: jobs.Plan, case_ids: list[int], recipe_keys: list[str]) -> None:
    """The database multiplies batches by targets itself, which is several times quicker than sending rows."""
    combinations = product(plan.builds, case_ids, recipe_keys)
    tx.run(
        insert(batches),
        [{"job_id": job_id, "build": b, "case_id": c, "recipe": r} for b, c, r in combinations],
    )
    sdks, socs = _listed(plan.sdks), _listed(plan.socs)
    rows = (
        select(
            batches.c.job_id,
            batches.c.id,
            socs.c.name,
            sdks.c.name,
            (literal(plan.runtime_sdk) if plan.runtime_sdk else sdks.c.name).label("runtime"),
            literal(plan.run_on.value),
        )
        .select_from(batches.join(sdks, true()).join(socs, true()))
        .where(batches.c.job_id == job_id)
        .order_by(batches.c.id, sdks.c.position, socs.c.position)
    )
    tx.run(insert(cells).from_select(["job_id", "batch_id", "soc", "sdk", "runtime_sdk", "run_on"], rows))
    constants = map(literal, ("compile", WORKER_QUEUE, StepState.QUEUED.value))
    first_steps = select(cells.c.id, cells.c.job_id, *constants).where(cells.c.job_id == job_id)
    tx.run(insert(steps).from_select(["cell_id", "job_id", "kind", "queue", "state"], first_steps))


def _listed(names: list[str]) -> Subquery:
    rows = (select(literal(at).label("position"), literal(name).label("name")) for at, name in enumerate(names))
    return union_all(*rows).subquery()
