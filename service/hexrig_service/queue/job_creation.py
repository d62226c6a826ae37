"""Writes a new job with its cells: every combination that its plan names, or chosen ones."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Unpack

from sqlalchemy import Subquery, insert, literal, select, true, union_all

from hexrig.abilities import needs_of
from hexrig.cell import CellKey, RunOn
from hexrig.job import Asked, Purpose
from hexrig.recipe import Recipe
from hexrig.toolchain import ToolchainState
from hexrig_service.lab import builds_and_sdks, known_good, toolchains
from hexrig_service.lab.ability_matching import needs_text
from hexrig_service.queue import jobs, steps
from hexrig_service.results import known_issues
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LABELLED_KEY, JobRow
from hexrig_service.store.schema import batches, cases, cells, recipes

OWN_TABLES = ("jobs", "labels", "batches", "cells", "steps", "known_issues")
"""A new job adds rows to these, and needs no turn for that."""
NO_GATE = {"baseline": None, "fill_baseline": False, "confirm": False, "fail_on_drift": False, "rerun_of": None}


class Choice(NamedTuple):
    """A cell to run again in another job, with the very definition that its case had."""

    key: CellKey
    case_id: int

    @property
    def batch(self) -> tuple[str, int, str]:
        """Gives what the cells of one batch have in common."""
        return self.key.build, self.case_id, self.key.recipe


def choices_of(tx: Transaction, job_id: int) -> dict[int, Choice]:
    """Gives a job's cells, by their ids."""
    query = select(cells.c.id, batches.c.case_id, *LABELLED_KEY).select_from(cells.join(batches).join(cases))
    rows = tx.all(query.where(cells.c.job_id == job_id).order_by(cells.c.id))
    return {row.id: Choice(CellKey.of(row), row.case_id) for row in rows}


def add_job(tx: Transaction, plan: jobs.Plan, labels: Mapping[str, str], **columns: Unpack[jobs.NewJob]) -> JobRow:
    """Writes a job that has no cells yet, and asks for its toolchains. A refused toolchain is an error."""
    job = jobs.add(tx, plan, labels, **columns)

    def ask_for_toolchains() -> None:
        builds = [builds_and_sdks.build_named(tx, name) for name in plan.builds]
        if all(each.state is ToolchainState.READY for each in toolchains.request(tx, builds, plan.all_sdks)):
            jobs.mark_ready(tx, job.id)
        if plan.run_on is RunOn.DEVICE:
            known_good.retry_refused(tx)

    tx.in_turn(ask_for_toolchains)
    return job


def add_every_combination(tx: Transaction, job: JobRow, runs: list[tuple[int, str]]) -> None:
    """Writes and queues a cell for each combination of build, SDK, SoC and run, which is a case's id and a recipe.

    The database multiplies batches by targets itself, which is several times quicker than sending rows.
    """
    plan = jobs.plan_of(job)
    _add_batches(tx, job.id, ((build, *run) for build in plan.builds for run in runs))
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
    steps.queue_first(tx, job.id)


def add_job_of(
    tx: Transaction,
    chosen: Collection[Choice],
    like: jobs.Plan,
    labels: Mapping[str, str],
    **columns: Unpack[jobs.NewJob],
) -> JobRow:
    """Writes and queues a job of just these cells, which is otherwise run as the plan `like` says."""
    its_batches = dict.fromkeys(each.batch for each in chosen)
    narrowed = {
        "builds": list(dict.fromkeys(each.key.build for each in chosen)),
        "sdks": list(dict.fromkeys(each.key.sdk for each in chosen)),
        "socs": list(dict.fromkeys(each.key.soc for each in chosen)),
        "batches": len(its_batches),
        "chosen_cells": len(chosen),
        "asked": Asked.of((each.key.case for each in chosen), (each.key.recipe for each in chosen)),
    }
    store_builds(tx, {each.key.build for each in chosen})
    job = add_job(tx, like.model_copy(update=narrowed), labels, **columns)
    _add_batches(tx, job.id, its_batches)
    batch_ids = {
        (row.build, row.case_id, row.recipe): row.id for row in tx.all(select(batches).filter_by(job_id=job.id))
    }
    rows = [
        {
            "batch_id": batch_ids[each.batch],
            "soc": each.key.soc,
            "sdk": each.key.sdk,
            "runtime_sdk": like.runtime_sdk or each.key.sdk,
        }
        for each in sorted(chosen, key=lambda each: batch_ids[each.batch])
    ]
    tx.run(insert(cells).values(job_id=job.id, run_on=like.run_on), rows)
    steps.queue_first(tx, job.id)
    return job


def add_follow_up(
    tx: Transaction, job: JobRow, purpose: Purpose, chosen: Collection[Choice], like: jobs.Plan
) -> JobRow:
    """Writes a job that runs further cells for `job`, under its known issues and with no gate of its own."""
    # A rerun is a later result of the same branch or commit. A baseline's cells are not of that commit.
    labels = jobs.labels_of(tx, job.id) if purpose is Purpose.CONFIRMATION else {}
    follow_up = add_job_of(
        tx,
        chosen,
        like.model_copy(update=NO_GATE),
        labels,
        name=f"{purpose} of {job.name or job.public_id}",
        submitter=job.submitter,
        priority=job.priority,
        parent_id=job.id,
        purpose=purpose,
    )
    known_issues.add_for_job(tx, follow_up.id, known_issues.of_job(tx, job.id), job.submitter)
    return follow_up


def _add_batches(tx: Transaction, job_id: int, wanted: Iterable[tuple[str, int, str]]) -> None:
    tx.run(insert(batches), [{"job_id": job_id, "build": b, "case_id": c, "recipe": r} for b, c, r in wanted])


def store_builds(tx: Transaction, names: Iterable[str]) -> None:
    """Stores those of these builds that are new, so that batches can name them."""
    for name in sorted(set(names) - builds_and_sdks.all_builds(tx).keys()):
        tx.take_turn()
        builds_and_sdks.put_build(tx, builds_and_sdks.build_named(tx, name))


def store_recipes(tx: Transaction, wanted: Mapping[str, Recipe]) -> None:
    """Stores those of these recipes, given by their keys, that are new."""
    for key, recipe in wanted.items():
        if not tx.value(select(recipes.c.key).where(recipes.c.key == key)):
            row = {"key": key, "definition": recipe.model_dump_json(), "needs": needs_text(needs_of(recipe))}
            tx.run(insert(recipes), row)


def _listed(names: list[str]) -> Subquery:
    rows = (select(literal(at).label("position"), literal(name).label("name")) for at, name in enumerate(names))
    return union_all(*rows).subquery()
