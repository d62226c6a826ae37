"""Reads a sweep's results, and those that its schedule remembers, a few cases at a time."""

from collections import defaultdict

from sqlalchemy import select

from hexrig.cell import RunOn
from hexrig.compare.news import Memory, NewsDesk, Row, Run, Seen
from hexrig.sweep import Sweep
from hexrig_service.queue import jobs
from hexrig_service.results import known_issues, results
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import batches, cases, cells

ROWS_AT_ONCE = 200


def gather(tx: Transaction, sweep: Sweep, memory: Memory) -> NewsDesk:
    desk = NewsDesk(sweep.left_out, known_issues.matcher(tx, jobs.find(tx, sweep.jobs[0].id).id))
    tonight, remembered = _result_ids(tx, sweep), defaultdict[Row, list[Seen]](list, memory.rows)
    rows = sorted(tonight.keys() | remembered.keys())
    for start in range(0, len(rows), ROWS_AT_ONCE):
        chunk = rows[start : start + ROWS_AT_ONCE]
        wanted = [each for row in chunk for ids in tonight[row].values() for each in ids]
        wanted += [seen.result for row in chunk for seen in remembered[row] if seen.result is not None]
        found = results.by_ids(tx, wanted)
        for row in chunk:
            runs = [Run(found[ids[0]], found[ids[-1]]) for ids in tonight[row].values()]
            desk.take(row, runs, remembered[row], found)
    return desk


def _result_ids(tx: Transaction, sweep: Sweep) -> defaultdict[Row, defaultdict[str, list[int]]]:
    """By row and SDK: the cell's result, and then its rerun's."""
    job_ids = [jobs.find(tx, job_id).id for job_id in sweep.job_ids]
    query = (
        select(cells.c.id, cases.c.name, batches.c.recipe, cells.c.soc, cells.c.run_on, cells.c.sdk)
        .select_from(cells.join(batches).join(cases))
        .where(cells.c.job_id.in_(job_ids), cells.c.verdict.is_not(None))
        .order_by(cells.c.id)
    )
    found: defaultdict[Row, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for cell in tx.all(query):
        found[Row(cell.name, cell.recipe, cell.soc, RunOn(cell.run_on))][cell.sdk].append(cell.id)
    return found
