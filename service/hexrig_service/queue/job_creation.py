"""Writes a new job with its cells: every combination that its plan names, or chosen ones."""

import secrets
from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import NamedTuple

from sqlalchemy import Subquery, insert, literal, select, true, union_all

from hexrig.cell import RunOn
from hexrig.job import JobState
from hexrig.toolchain import ToolchainState
from hexrig_service.lab import builds_and_sdks, known_good, toolchains
from hexrig_service.queue import jobs
from hexrig_service.store import events, schema
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import batches, cells, steps
from hexrig_service.store.states import WORKER_QUEUE, StepState


class Choice(NamedTuple):
    """A cell, but for what its job's plan says of all its cells."""

    build: str
    case_id: int
    recipe: str
    sdk: str
    soc: str

    @property
    def batch(self) -> tuple[str, int, str]:
        return self.build, self.case_id, self.recipe


def choices_of(tx: Transaction, job_id: int) -> dict[int, Choice]:
    """A job's cells, by their ids."""
    query = select(cells.c.id, batches.c.build, batches.c.case_id, batches.c.recipe, cells.c.sdk, cells.c.soc)
    rows = tx.all(query.join_from(cells, batches).where(cells.c.job_id == job_id).order_by(cells.c.id))
    return {row.id: Choice(*row[1:]) for row in rows}


def add_job(tx: Transaction, plan: jobs.Plan, labels: Mapping[str, str], **columns: object) -> AnyRow:
    """A job that has no cells yet. Its toolchains are asked for, and a refused one is an error."""
    builds = [builds_and_sdks.build_named(tx, name) for name in plan.builds]
    is_ready = all(each.state is ToolchainState.READY for each in toolchains.request(tx, builds, plan.all_sdks))
    if plan.run_on is RunOn.DEVICE:
        known_good.retry_refused(tx)
    row = {
        "public_id": secrets.token_hex(6),
        "state": JobState.QUEUED,
        "plan": plan.model_dump_json(),
        "toolchains_ready": is_ready,
        "created_at": tx.now,
    }
    job = tx.run(insert(schema.jobs).returning(schema.jobs), row | columns).one()
    for key, value in labels.items():
        tx.run(insert(schema.labels).values(job_id=job.id, key=key, value=value))
    return job


def add_every_combination(tx: Transaction, job: AnyRow, case_ids: list[int], recipe_keys: list[str]) -> None:
    """The database multiplies batches by targets itself, which is several times quicker than sending rows."""
    plan = jobs.plan_of(job)
    _add_batches(tx, job.id, product(plan.builds, case_ids, recipe_keys))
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
        .where(batches.c.job_id == job.id)
        .order_by(batches.c.id, sdks.c.position, socs.c.position)
    )
    tx.run(insert(cells).from_select(["job_id", "batch_id", "soc", "sdk", "runtime_sdk", "run_on"], rows))
    _add_first_steps(tx, job.id)


def add_job_of(
    tx: Transaction, chosen: Collection[Choice], like: jobs.Plan, labels: Mapping[str, str], **columns: object
) -> AnyRow:
    """A job of just these cells, which is otherwise run as the plan `like` says."""
    its_batches = dict.fromkeys(each.batch for each in chosen)
    narrowed = {
        "builds": list(dict.fromkeys(each.build for each in chosen)),
        "sdks": list(dict.fromkeys(each.sdk for each in chosen)),
        "socs": list(dict.fromkeys(each.soc for each in chosen)),
        "batches": len(its_batches),
        "chosen_cells": len(chosen),
    }
    job = add_job(tx, like.model_copy(update=narrowed), labels, **columns)
    _add_batches(tx, job.id, its_batches)
    batch_ids = {
        (row.build, row.case_id, row.recipe): row.id for row in tx.all(select(batches).filter_by(job_id=job.id))
    }
    rows = [
        {
            "batch_id": batch_ids[each.batch],
            "soc": each.soc,
            "sdk": each.sdk,
            "runtime_sdk": like.runtime_sdk or each.sdk,
        }
        for each in sorted(chosen, key=lambda each: batch_ids[each.batch])
    ]
    tx.run(insert(cells).values(job_id=job.id, run_on=like.run_on), rows)
    _add_first_steps(tx, job.id)
    return job


def _add_batches(tx: Transaction, job_id: int, wanted: Iterable[tuple[str, int, str]]) -> None:
    tx.run(insert(batches), [{"job_id": job_id, "build": b, "case_id": c, "recipe": r} for b, c, r in wanted])


def _add_first_steps(tx: Transaction, job_id: int) -> None:
    constants = map(literal, ("compile", WORKER_QUEUE, StepState.QUEUED.value))
    first_steps = select(cells.c.id, cells.c.job_id, *constants).where(cells.c.job_id == job_id)
    tx.run(insert(steps).from_select(["cell_id", "job_id", "kind", "queue", "state"], first_steps))
    events.tell(tx, "job accepted", job_id)


def _listed(names: list[str]) -> Subquery:
    rows = (select(literal(at).label("position"), literal(name).label("name")) for at, name in enumerate(names))
    return union_all(*rows).subquery()
