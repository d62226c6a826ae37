"""Reads a sweep's results, and those that its schedule remembers, a few cases at a time."""

from collections import defaultdict

from hexrig.compare.news import Memory, NewsDesk, Row, Run, Seen
from hexrig.judging.form import RULES_VERSION
from hexrig.sweep import Sweep
from hexrig_service.queue import confirmations, job_creation, jobs
from hexrig_service.results import known_issues, rejudging, results
from hexrig_service.store.artifacts import ArtifactStore
from hexrig_service.store.database import Transaction

ROWS_AT_ONCE = 200


def gather(tx: Transaction, store: ArtifactStore, sweep: Sweep, memory: Memory) -> NewsDesk:
    """Gives a news desk that has seen each of a sweep's results beside those that its schedule remembers."""
    desk = NewsDesk(sweep.left_out, known_issues.matcher(tx, jobs.find(tx, sweep.jobs[0].id).id))
    tonight, remembered = _result_ids(tx, sweep), defaultdict[Row, list[Seen]](list, memory.rows)
    rows = sorted(tonight.keys() | remembered.keys())
    for start in range(0, len(rows), ROWS_AT_ONCE):
        chunk = rows[start : start + ROWS_AT_ONCE]
        wanted = [each for row in chunk for ids in tonight[row] for each in ids]
        wanted += [seen.result for row in chunk for seen in remembered[row] if seen.result is not None]
        found = results.by_ids(tx, wanted)
        older = [result.id for result in found.values() if result.rules_version < RULES_VERSION]
        found |= rejudging.by_todays_rules(tx, store, older)
        for row in chunk:
            runs = [Run(found[first], found[latest]) for first, latest in tonight[row]]
            desk.take(row, runs, remembered[row], found)
    return desk


def _result_ids(tx: Transaction, sweep: Sweep) -> defaultdict[Row, list[tuple[int, int]]]:
    """Gives, for each cell of a row, the id of its result and that of its latest run."""
    found = defaultdict(list)
    for job in (jobs.find(tx, each.id) for each in sweep.jobs):
        reruns = {first: rerun for rerun, first in confirmations.first_runs(tx, job).items()}
        for cell, choice in job_creation.choices_of(tx, job.id).items():
            found[Row(*(getattr(choice.key, name) for name in Row._fields))].append((cell, reruns.get(cell, cell)))
    return found
