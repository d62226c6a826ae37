"""Frees old artifacts. It removes no row, so verdicts, baselines and history stay whole.

An artifact goes once nothing has used it for the whole period, unless something below still needs it. Whatever comes
to need one later has asked the store for it first, which counts as a use. `store/last_uses.py` says how such a use in
another process saves it.
"""

import logging
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sqlalchemy import CompoundSelect, Select, select, union

from hexrig.sweep import SweepState
from hexrig.values.durations import DAY_S
from hexrig_service.service import Service
from hexrig_service.store.database import Transaction
from hexrig_service.store.last_uses import GRACE_S
from hexrig_service.store.schema import (
    attempts,
    batches,
    builds,
    cases,
    cells,
    jobs,
    known_good,
    observations,
    sdks,
    steps,
    unjudged_runs,
)
from hexrig_service.store.schema.change_tables import outcomes
from hexrig_service.store.schema.fault_tables import faults
from hexrig_service.store.schema.nightly_tables import schedules, sweeps
from hexrig_service.store.schema.triage_tables import triages
from hexrig_service.store.states import ACTIVE_JOB_STATES
from hexrig_service.store.storage import Storage
from hexrig_service.triage.lifecycle import IS_OPEN

ROWS_AT_ONCE = 1000
# Wider than parsing each record: what looks like a digest is kept.
_DIGEST = re.compile(r'"([0-9a-f]{64})"')
_MANIFEST = re.compile(r'"files": ?\{"digest": ?"([0-9a-f]{64})"')

log = logging.getLogger(__name__)


class Freed(NamedTuple):
    """How many artifacts were freed, and their size in bytes."""

    artifacts: int
    size: int


def free_old_artifacts(
    service: Service, days: float, dry_run: bool = False, wait: Callable[[float], None] = time.sleep
) -> Freed:
    """Removes the artifacts that nothing has used for `days`, and nothing needs. A dry run only counts them.

    If there are any, it waits a minute for other processes to write their latest uses.
    """
    store = service.artifacts
    now = store.uses.clock()
    before = now - days * DAY_S
    unused = _unneeded(service, before)
    if not dry_run:
        if unused:
            mark = store.uses.mark(unused, before)
            wait(GRACE_S)
            # A process that was killed has lost its uses, but not the rows that it committed.
            marked, unused = unused, _unneeded(service, before)
            store.uses.write(marked.keys() - unused.keys())
            unused = {digest: unused[digest] for digest in store.uses.remove_marked(unused, mark, store.storage.remove)}
        store.uses.forget_removed()
        store.storage.remove_abandoned(now - DAY_S)
        log.info("old artifacts freed", extra={"artifacts": len(unused), "bytes": sum(unused.values())})
    return Freed(len(unused), sum(unused.values()))


def _unneeded(service: Service, before: float) -> dict[str, int]:
    """Gives the size of each artifact that nothing needs, and nothing has stored or used since `before`."""
    store = service.artifacts
    used = store.uses.used_since(before)
    unused = {each.digest: each.size for each in store.storage if each.stored_at < before and each.digest not in used}
    if unused:
        with service.database.read() as tx:
            for digest in _needed(tx, store.storage):
                unused.pop(digest, None)
    return unused


def _needed(tx: Transaction, storage: Storage) -> Iterator[str]:
    manifests: set[str] = set()
    for query in _naming_texts():
        for text in tx.run(query.execution_options(yield_per=ROWS_AT_ONCE)).scalars():
            yield from _DIGEST.findall(text or "")
            manifests.update(_MANIFEST.findall(text or ""))
    for digest in manifests:
        # Without its manifest, a case can't use its files.
        if storage.find(digest):
            with storage.reading(digest) as manifest:
                yield from _DIGEST.findall(manifest.read().decode(errors="replace"))


def _naming_texts() -> list[Select[Any]]:
    kept = _kept_cells()
    # A waiting step has its observation before its attempt does.
    seen = union(*(select(table.c.observation_id).where(table.c.cell_id.in_(kept)) for table in (attempts, steps)))
    reused = select(unjudged_runs.c.reused_id)
    their_cases = select(batches.c.case_id).join_from(batches, cells).where(cells.c.id.in_(kept))
    return [
        select(observations.c.facts).where(observations.c.id.in_(seen)),
        select(observations.c.facts).where(observations.c.id.in_(reused)),
        select(unjudged_runs.c.facts),
        select(cases.c.definition).where(cases.c.id.in_(their_cases)),
        *(select(table.c.definition) for table in (builds, sdks, schedules)),
        select(sweeps.c.definition).where(sweeps.c.state.in_([each for each in SweepState if not each.has_ended])),
        select(known_good.c.facts),
        select(triages.c.study).where(IS_OPEN | triages.c.id.in_(select(faults.c.triage_id))),
    ]


def _kept_cells() -> CompoundSelect[Any]:
    """Selects the cells whose artifacts stay: the standings, the faults' examples, and those of open work.

    A standing is what comparisons and the dashboard lead to.
    """
    return union(
        select(outcomes.c.result_id).where(outcomes.c.is_standing),
        select(cells.c.id).join_from(cells, jobs).where(jobs.c.state.in_(ACTIVE_JOB_STATES)),
        select(triages.c.cell_id).where(IS_OPEN),
        select(faults.c.cell_id),
    )
