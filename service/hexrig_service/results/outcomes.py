"""Writes a result's narrow row, with its verdict.

Invariants: every result has one row. Of a cell's rows, one is standing; a virtual target's runs have a standing of
their own, so that they never displace a phone's. A result that is set aside never stands: a pull request's, where
another job's stands, and that of a user's case under a built-in id. Only `is_standing`, `is_overtaken` and `flaky`
change afterwards, unless a job is deleted.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby, islice
from typing import Any

from sqlalchemy import Boolean, bindparam, func, insert, select, tuple_, update

from hexrig.cell import CellKey
from hexrig.compare.standing import FLAKY_WINDOW, Earlier, conditions_of, judged_facts, marks_after
from hexrig.job import Purpose
from hexrig.observation import Executor
from hexrig.result import Judgement, Verdict
from hexrig_catalogue.catalogue import borrows_built_in_id
from hexrig_service.lab import phones
from hexrig_service.results.pull_requests import lineage_of
from hexrig_service.store import events
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.rows import KEY_COLUMNS, LABELLED_KEY
from hexrig_service.store.schema import batches, builds, cases, cells, jobs, steps
from hexrig_service.store.schema.change_tables import outcomes

CELLS_AT_ONCE = 1000
RUNS_MARKED_ANEW = 30
CONCLUSIVE = [verdict for verdict in Verdict if verdict.is_conclusive]

# Built once: this is the path that every cell takes.
_IS_ALIKE = (outcomes.c.executor == Executor.VIRTUAL) == bindparam("is_virtual", type_=Boolean)
_STANDING_ID = (
    select(outcomes.c.result_id)
    .where(outcomes.c.is_standing, _IS_ALIKE, *(outcomes.c[name] == column for name, column in KEY_COLUMNS.items()))
    .correlate(cells, batches, cases)
    .scalar_subquery()
)
_earlier = outcomes.alias("earlier")
_CELLS = (
    select(
        cells.c.id,
        cells.c.job_id,
        *LABELLED_KEY,
        cases.c.digest,
        builds.c.kind.label("build_kind"),
        jobs.c.plan,
        jobs.c.purpose,
        steps.c.reuse_key,
        _earlier.c.job_id.label("earlier_job_id"),
        *(_earlier.c[name] for name in ("result_id", "conditions", "flaky", *Earlier._fields)),
    )
    .select_from(
        cells.join(batches)
        .join(cases)
        .join(builds)
        .join(jobs, jobs.c.id == cells.c.job_id)
        .outerjoin(steps, (steps.c.cell_id == cells.c.id) & (steps.c.kind == "compile"))
        .outerjoin(_earlier, _earlier.c.result_id == _STANDING_ID)
    )
    .where(cells.c.id.in_(bindparam("cells", expanding=True)))
)
_REAL_RUNS = (
    select(outcomes.c.result_id, outcomes.c.verdict)
    .where(*(outcomes.c[name] == bindparam(name) for name in (*CellKey._fields, "conditions")))
    .where(_IS_ALIKE, ~outcomes.c.reused, outcomes.c.verdict.in_(CONCLUSIVE))
    .order_by(outcomes.c.finished_at.desc(), outcomes.c.result_id.desc())
    .limit(FLAKY_WINDOW)
)
_UPDATE = update(outcomes).where(outcomes.c.result_id == bindparam("result"))
_INSERT = insert(outcomes)


def record(tx: Transaction, judged: Sequence[tuple[int, Judgement]], reused: bool) -> None:
    """Writes the rows for cells of one job that have just been given these judgements, and moves their standings."""
    lineage = cache(partial(lineage_of, tx))

    def yields(cell: AnyRow) -> bool:
        own = cell.result_id and lineage(cell.job_id)
        return bool(own and (own.is_pull_request or own.branch) and own.yields_to(lineage(cell.earlier_job_id)))

    for is_virtual, alike in groupby(judged, lambda each: each[1].executor is Executor.VIRTUAL):
        while some := dict(islice(alike, CELLS_AT_ONCE)):
            found = tx.all(_CELLS, {"cells": list(some), "is_virtual": is_virtual})
            rows = [
                _facts(tx, some[cell.id], reused) | _row(tx, cell, some[cell.id], reused, yields(cell))
                for cell in found
            ]
            earlier = [(cell.result_id, row) for cell, row in zip(found, rows, strict=True) if cell.result_id]
            if displaced := [{"result": each, "is_standing": False} for each, row in earlier if row["is_standing"]]:
                tx.run(_UPDATE, displaced)
            if overtaken := [{"result": each, "is_overtaken": True} for each, row in earlier if row["is_aside"]]:
                tx.run(_UPDATE, overtaken)
            tx.run(_INSERT, rows)
            for row in rows:
                facts = {name: row[name] for name in ("case", "recipe", "soc", "sdk", "verdict")}
                events.tell(tx, "cell judged", row["job_id"], cell=row["result_id"], **facts)


def restore(tx: Transaction, deleted: Sequence[AnyRow]) -> None:
    """Marks the latest results of these rows' cells anew, as if the rows, which have been deleted, had never been."""
    key = [outcomes.c[name] for name in CellKey._fields]
    is_virtual = (outcomes.c.executor == Executor.VIRTUAL).label("is_virtual")
    newest_first = (outcomes.c.finished_at.desc(), outcomes.c.result_id.desc())
    age = func.row_number().over(partition_by=[*key, is_virtual], order_by=newest_first).label("age")
    answers_first = (outcomes.c.verdict.not_in(CONCLUSIVE), outcomes.c.is_aside, *newest_first)
    place = func.row_number().over(partition_by=[*key, is_virtual], order_by=answers_first).label("place")
    of_cells = [outcomes.c[name].in_({getattr(row, name) for row in deleted}) for name in CellKey._fields]
    is_theirs = tuple_(*key).in_({tuple(getattr(row, name) for name in CellKey._fields) for row in deleted})
    runs = select(outcomes, jobs.c.purpose, is_virtual, age, place).select_from(outcomes.join(jobs))
    runs_kept = runs.where(*of_cells, is_theirs, ~outcomes.c.is_experiment).subquery()
    is_recent = (runs_kept.c.age <= RUNS_MARKED_ANEW) | (runs_kept.c.place == 1) | runs_kept.c.is_standing
    histories = defaultdict(list)
    for row in tx.all(select(runs_kept).where(is_recent).order_by(runs_kept.c.age.desc())) if deleted else ():
        histories[CellKey.of(row), row.is_virtual].append(row)
    for history in histories.values():
        rows = {row.result_id: row._asdict() for row in history}
        marked = _marked_anew(history)
        tx.run_each(
            _UPDATE, [{"result": id_} | marks for id_, marks in marked.items() if rows[id_] | marks != rows[id_]]
        )


def _marked_anew(history: list[AnyRow]) -> dict[int, dict[str, object]]:
    """Gives the marks of one cell's runs, which are given oldest first, by their ids."""
    marked: dict[int, dict[str, object]] = {}
    earlier, standing = None, None
    for row in history:
        verdict = Verdict(row.verdict)
        names = {"signature": row.signature, "former_signature": row.former_signature}
        judged = Judgement(verdict=verdict, summary="", rules_version=row.rules_version, **names)
        marks = marks_after(earlier, row.case_digest, judged, row.purpose == Purpose.CONFIRMATION)
        if row is history[0] and row.age > 1 and len(history) >= RUNS_MARKED_ANEW:
            # What came before it has not been read.
            marks = marks._replace(is_new=row.is_new, last_failure=row.last_failure)
        alike = (each for each in history if each.conditions == row.conditions and not each.reused)
        disagree = len({each.verdict for each in alike if each.verdict in CONCLUSIVE}) > 1
        marked[row.result_id] = marks._asdict() | {
            "is_standing": False,
            "is_overtaken": False,
            "flaky": row.flaky and disagree,
        }
        if row.is_aside and standing:
            marked[standing]["is_overtaken"] = True
        elif marks.is_standing and not row.is_aside:
            earlier = Earlier(row.case_digest, verdict, row.signature, marks.is_new, marks.last_failure)
            standing = row.result_id
    if standing:
        marked[standing]["is_standing"] = True
    return marked


def _facts(tx: Transaction, judgement: Judgement, reused: bool) -> dict[str, Any]:
    phone_model = phones.find(tx, judgement.serial).seen.model if judgement.serial else None
    return judged_facts(judgement, phone_model) | {"phone_model": phone_model, "reused": reused, "finished_at": tx.now}


def _row(tx: Transaction, cell: AnyRow, judgement: Judgement, reused: bool, yields: bool) -> dict[str, Any]:
    earlier = None
    if cell.result_id:
        earlier = Earlier(cell.case_digest, Verdict(cell.verdict), cell.signature, cell.is_new, cell.last_failure)
    # A checkout keeps its name while its code changes. The key holds a digest of that code.
    build_content = None if cell.build_kind == "release" else cell.reuse_key
    conditions = conditions_of(judgement, cell.digest, json.loads(cell.plan)["limits"], build_content)
    run = CellKey.of(cell)._asdict() | {"conditions": conditions}
    is_as_before = (cell.verdict, cell.conditions, cell.flaky) == (judgement.verdict, conditions, False)
    cannot_be_flaky = earlier is None or not judgement.verdict.is_conclusive or (is_as_before and reused)
    is_namesake = borrows_built_in_id(cell.case, cell.digest)
    confirms = cell.purpose == Purpose.CONFIRMATION
    marks = marks_after(None if is_namesake else earlier, cell.digest, judgement, confirms)
    is_aside = is_namesake or yields
    is_experiment = cell.purpose in (Purpose.TRIAGE, Purpose.HUNT) and cell.case_digest != cell.digest
    return {
        **run,
        **marks._asdict(),
        "is_standing": marks.is_standing and not (is_experiment or is_aside),
        "is_aside": is_aside,
        "is_experiment": is_experiment,
        "result_id": cell.id,
        "job_id": cell.job_id,
        "case_digest": cell.digest,
        "flaky": not cannot_be_flaky and _mark_disagreement(tx, run, judgement, reused),
    }


def _mark_disagreement(tx: Transaction, run: dict[str, str], judgement: Judgement, reused: bool) -> bool:
    """Tells whether the cell's latest real runs disagree, and marks each of them as flaky if so."""
    runs = tx.all(_REAL_RUNS, run | {"is_virtual": judgement.executor is Executor.VIRTUAL})
    if reused:
        return len({each.verdict for each in runs}) > 1
    runs = runs[: FLAKY_WINDOW - 1]
    if disagree := any(each.verdict != judgement.verdict for each in runs):
        tx.run(_UPDATE, [{"result": each.result_id, "flaky": True} for each in runs])
    return disagree
