"""Counts the share of cells that pass, by SoC and SDK: as they stand, and over time."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select

from hexrig.cell import RunOn
from hexrig.compare.selector import Selector
from hexrig.observation import Executor
from hexrig.result import Verdict
from hexrig.values.durations import DAY_S
from hexrig.values.sdks import version_order
from hexrig.values.socs import soc_order
from hexrig_service.results import standings
from hexrig_service.store.database import Transaction, as_datetime
from hexrig_service.store.schema import jobs
from hexrig_service.store.schema.change_tables import outcomes

DAYS = 30
MAX_JOBS = 1000
MAX_SDKS = 5


class Target(NamedTuple):
    """What results are counted by: where they ran, their SoC and their SDK."""

    run_on: str
    soc: str
    sdk: str


Tallies = dict[Target, Counter[Verdict]]


class Rate(NamedTuple):
    """The counts of some results' verdicts, read as a pass rate."""

    counts: Counter[Verdict]

    @property
    def passed(self) -> int:
        """Counts the results that pass."""
        return self.counts[Verdict.PASS]

    @property
    def judged(self) -> int:
        """Counts the conclusive results, since the lab's faults and broken cases count against no op."""
        return sum(count for verdict, count in self.counts.items() if verdict.is_conclusive)

    @property
    def share(self) -> float:
        """Gives the part of the conclusive results that pass, from 0 to 1. There must be at least one."""
        return self.passed / self.judged


class RateTable(NamedTuple):
    """The pass rates by SoC and SDK, now and day by day. A table is for the emulator or for phones, never both."""

    run_on: str
    socs: list[str]
    sdks: list[str]
    now: dict[tuple[str, str], Rate]
    daily: dict[tuple[str, str], list[tuple[str, Rate]]]


@dataclass
class PassRates:
    """Works out the tables of pass rates, and remembers the counts of ended jobs between requests."""

    _of_ended_jobs: dict[int, Tallies] = field(default_factory=dict)
    """An ended job's results never change, so a month of sweeps is counted once."""

    def tables(self, tx: Transaction) -> list[RateTable]:
        """Gives a table for phones and one for the emulator, each only if it has results."""
        now, days = _tallies(tx, outcomes.c.is_standing), self._days(tx)
        tables = []
        for run_on in (RunOn.DEVICE, RunOn.EMULATOR):
            if targets := [target for target in now if target.run_on == run_on]:
                daily = {
                    (target.soc, target.sdk): [
                        (day, rate) for day, tallies in days.items() if (rate := Rate(tallies[target])).judged
                    ]
                    for target in targets
                }
                socs = sorted({target.soc for target in targets}, key=soc_order)
                sdks = sorted({target.sdk for target in targets}, key=version_order)[-MAX_SDKS:]
                tables.append(RateTable(run_on, socs, sdks, {(t.soc, t.sdk): Rate(now[t]) for t in targets}, daily))
        return tables

    def _days(self, tx: Transaction) -> dict[str, Tallies]:
        recent = select(jobs.c.id, jobs.c.state, jobs.c.created_at).where(jobs.c.created_at > tx.now - DAYS * DAY_S)
        days: dict[str, Tallies] = defaultdict(lambda: defaultdict(Counter))
        kept = {}
        for job in reversed(
            tx.all(recent.where(jobs.c.parent_id.is_(None)).order_by(jobs.c.id.desc()).limit(MAX_JOBS))
        ):
            tallies = self._of_ended_jobs.get(job.id)
            if tallies is None:
                tallies = _tallies(tx, outcomes.c.job_id == job.id)
            if job.state.has_ended:
                kept[job.id] = tallies
            for target, counts in tallies.items():
                days[f"{as_datetime(job.created_at):%b %d}"][target].update(counts)
        self._of_ended_jobs = kept
        return days


def _tallies(tx: Transaction, which: ColumnElement[bool]) -> Tallies:
    keys = (outcomes.c.run_on, outcomes.c.soc, outcomes.c.sdk, outcomes.c.verdict)
    is_real = outcomes.c.executor != Executor.VIRTUAL
    rows = tx.all(
        select(*keys, func.count()).where(which, is_real, *standings.conditions(tx, Selector())).group_by(*keys)
    )
    tallies: Tallies = defaultdict(Counter)
    for run_on, soc, sdk, verdict, count in rows:
        tallies[Target(run_on, soc, sdk)][Verdict(verdict)] = count
    return dict(tallies)
