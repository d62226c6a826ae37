"""Decides whether a job may take the fast path, and counts the paths that its cells took."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import bindparam, insert, select, update

from hexrig.job import PathCount
from hexrig.result import Judgement
from hexrig.work import ASKED_PLAIN
from hexrig_service.lab import toolchains
from hexrig_service.lab.phone_health import Pair
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import cells, job_paths

_JOB_OF_CELL = select(cells.c.job_id).where(cells.c.id == bindparam("cell"))
_OF_JOB = select(job_paths).where(job_paths.c.job_id == bindparam("job")).order_by(job_paths.c.cells.desc())
_ADD = (
    update(job_paths)
    .filter_by(job_id=bindparam("job"), path=bindparam("way"), reason=bindparam("why"))
    .values(cells=job_paths.c.cells + bindparam("more"))
)


def why_plain(tx: Transaction, is_asked: bool, pairs: list[Pair]) -> str | None:
    """Says why a job of these toolchains takes the plain path, if it does.

    One toolchain decides for all, so that a difference between two builds is never one between the paths.
    """
    if is_asked:
        return ASKED_PLAIN
    barred = toolchains.barred_from_fast_path(tx)
    return next(
        (f"The build {pair[0]} may not take the fast path. {barred[pair]}" for pair in pairs if pair in barred), None
    )


def count(tx: Transaction, judgements: Mapping[int, Judgement]) -> None:
    """Adds cells of one job, which have just been judged, to that job's counts."""
    if not (counts := Counter((each.path, each.path_reason or "") for each in judgements.values() if each.path)):
        return
    job = tx.value(_JOB_OF_CELL, {"cell": next(iter(judgements))})
    for (path, reason), more in counts.items():
        if not tx.run(_ADD, {"job": job, "way": path, "why": reason, "more": more}).rowcount:
            tx.run(insert(job_paths), {"job_id": job, "path": path, "reason": reason, "cells": more})


def of_job(tx: Transaction, job_id: int) -> tuple[PathCount, ...]:
    """Gives a job's counts, the largest first."""
    rows = tx.all(_OF_JOB, {"job": job_id})
    return tuple(PathCount(path=row.path, reason=row.reason or None, cells=row.cells) for row in rows)
