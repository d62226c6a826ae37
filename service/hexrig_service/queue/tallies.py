"""Counts each job's cells by verdict and by path as they are judged, so that polling a large job reads no cell."""

from collections import Counter
from collections.abc import Collection

from sqlalchemy import bindparam, insert, select, update

from hexrig.job import PathCount
from hexrig.result import Judgement, Verdict
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import job_tallies

_OF_JOB = select(job_tallies).where(job_tallies.c.job_id == bindparam("job"))
_ADD = (
    update(job_tallies)
    .filter_by(job_id=bindparam("job"), verdict=bindparam("of"), path=bindparam("way"), reason=bindparam("why"))
    .values(cells=job_tallies.c.cells + bindparam("more"))
)


def add(tx: Transaction, judgements: Collection[Judgement], job_id: int) -> None:
    """Adds cells that have just been judged to their job's counts."""
    kinds = Counter(
        (each.verdict.value, each.path or "", (each.path and each.path_reason) or "") for each in judgements
    )
    for (verdict, path, reason), more in kinds.items():
        if not tx.run(_ADD, {"job": job_id, "of": verdict, "way": path, "why": reason, "more": more}).rowcount:
            row = {"job_id": job_id, "verdict": verdict, "path": path, "reason": reason, "cells": more}
            tx.run(insert(job_tallies), row)


def of_job(tx: Transaction, job_id: int) -> tuple[dict[Verdict, int], tuple[PathCount, ...]]:
    """Gives a job's counts by verdict, best first, and by path, largest first."""
    verdicts, paths = Counter[str](), Counter[tuple[str, str]]()
    for row in tx.all(_OF_JOB, {"job": job_id}):
        verdicts[row.verdict] += row.cells
        paths[row.path, row.reason] += row.cells
    return {each: verdicts[each] for each in reversed(Verdict) if each in verdicts}, tuple(
        PathCount.model_validate({"path": path, "reason": reason or None, "cells": cells})
        for (path, reason), cells in paths.most_common()
        if path
    )
