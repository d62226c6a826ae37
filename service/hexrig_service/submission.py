"""Turns a request into a job and its cells, all in one transaction: a refusal queues nothing."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import TypeVar

from sqlalchemy import Subquery, insert, literal, select, true, union_all

from hexrig.case_file import CheckedCase, check_case
from hexrig.errors import InputError
from hexrig.job import MAX_CELLS, Job, JobRequest, JobState
from hexrig.recipe import Recipe
from hexrig.toolchain import ToolchainState
from hexrig.work import Limits
from hexrig_catalogue.catalogue import find_cases
from hexrig_service import comparisons, inventory, jobs, schema, toolchains
from hexrig_service.database import Transaction
from hexrig_service.job_view import job_view
from hexrig_service.schema import batches, cases, cells, recipes, steps
from hexrig_service.service import Service
from hexrig_service.states import WORKER_QUEUE, StepState

# Well under every database's limit on the values in one statement.
LOOKUP_CHUNK = 5000

T = TypeVar("T")


@contextmanager
def in_field(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.message, f"{name}.{error.field}" if error.field else name) from error


def each_of(name: str, values: Iterable[str], resolve: Callable[[str], T]) -> list[T]:
    resolved = []
    for index, value in enumerate(values):
        with in_field(f"{name}[{index}]"):
            resolved.append(resolve(value))
    return [value for index, value in enumerate(resolved) if value not in resolved[:index]]


def submit(service: Service, request: JobRequest, submitter: str) -> Job:
    its_cases, its_recipes = _cases(request), request.all_recipes()
    with service.database.write() as tx:
        builds = each_of("builds", request.builds or [service.default_build], lambda n: inventory.build_named(tx, n))
        sdks = each_of("sdks", request.sdks, lambda text: toolchains.resolve_sdk_for(tx, text, builds))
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
            plain=request.plain,
            limits=Limits(
                timeout_s=request.timeout_s or settings.step_timeout_s,
                memory_mb=request.memory_mb or settings.step_memory_mb,
            ),
            unserved_timeout_s=(
                settings.unserved_timeout_s if request.unserved_timeout_s is None else request.unserved_timeout_s
            ),
        )
        if (count := plan.batches * plan.targets) > MAX_CELLS:
            raise InputError(f"this job has {count:,} cells, and the limit is {MAX_CELLS:,}; split it")
        is_ready = all(each.state is ToolchainState.READY for each in toolchains.request(tx, builds, sdks))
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
        _insert_cells(tx, job_id, plan, _case_ids(tx, its_cases), _recipe_keys(tx, its_recipes))
        job = job_view(tx, jobs.find(tx, public_id))
    service.dispatcher.nudge()
    return job


def _cases(request: JobRequest) -> list[CheckedCase]:
    by_id: dict[str, CheckedCase] = {}
    for index, entry in enumerate(request.cases):
        with in_field(f"cases[{index}]"):
            for case in find_cases(entry) if isinstance(entry, str) else [check_case(entry)]:
                if by_id.setdefault(case.definition.id, case).digest != case.digest:
                    raise InputError(f"two different cases have the id {case.definition.id!r}")
    return list(by_id.values())


def _case_ids(tx: Transaction, wanted: list[CheckedCase]) -> list[int]:
    def stored() -> dict[tuple[str, str], int]:
        digests = [case.digest for case in wanted]
        chunks = [digests[start : start + LOOKUP_CHUNK] for start in range(0, len(digests), LOOKUP_CHUNK)]
        query = select(cases.c.name, cases.c.digest, cases.c.id)
        return {
            (row.name, row.digest): row.id for chunk in chunks for row in tx.all(query.where(cases.c.digest.in_(chunk)))
        }

    ids = stored()
    new = [
        {
            "name": case.definition.id,
            "digest": case.digest,
            "program_digest": case.program_digest,
            "definition": case.definition.model_dump_json(),
        }
        for case in wanted
        if (case.definition.id, case.digest) not in ids
    ]
    if new:
        tx.run(insert(cases), new)
        ids = stored()
    return [ids[case.definition.id, case.digest] for case in wanted]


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
            sdks.c.name.label("runtime"),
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
