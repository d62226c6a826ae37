"""Decides what is news in a sweep: what has changed since the schedule last saw each cell.

A schedule remembers each cell's last conclusive result, so a night without an answer hides no regression. A cell is
set against that result, and against the SDK below it only while one of the two is new: any later difference
between them is a change of one of them, and has been told as such.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from hexrig.cell import RunOn
from hexrig.changes import Change, ChangeKind
from hexrig.compare.change_rules import TESTED_AS_SHIPPED, in_words, pair_of
from hexrig.compare.grouping import Group, Grouping
from hexrig.compare.known_issue_rules import IssueMatcher
from hexrig.compare.standing import Standing
from hexrig.record import Record
from hexrig.result import Result
from hexrig.sweep import NewsCell, NewsItem, NewsKind, SdkComparison
from hexrig.values.counts import counted
from hexrig.values.sdks import version_order

SHOWN_CELLS = 20
CALM_SWEEPS = 14
"""A flaky cell is news again after it has been steady for this many sweeps."""
DROPPED = "No longer in the sweep."
UNCOVERED = "No known issue covers it any more."


class Row(NamedTuple):
    """A cell without its SDK and build, by which a schedule remembers it.

    So a schedule can move on to the next build.
    """

    case: str
    recipe: str
    soc: str
    run_on: RunOn

    @classmethod
    def of(cls, result: Result) -> "Row":
        """Gives the row that a result belongs to."""
        return cls(result.case, result.recipe, result.soc, result.run_on)


class Seen(NamedTuple):
    """What a schedule remembers of one row under one SDK."""

    sdk: str
    result: int | None = None
    was_known_issue: bool = False
    was_missing: bool = False
    flaky_for: int = 0


class Memory(Record):
    """What a schedule carries from one sweep to the next, so that nothing is told twice."""

    rows: list[tuple[Row, list[Seen]]] = []
    problems: list[str] = []


class Run(NamedTuple):
    """A cell's results in this sweep."""

    first: Result
    latest: Result
    """The confirming rerun, if there was one."""


class _Told(NamedTuple):
    summary: str
    signature: str | None
    cell: NewsCell


# The kind of news, its signature or else its summary, and its known issue's link.
_Cause = tuple[NewsKind, str, str | None]
# Where cells run, their SoC and their SDK.
_Target = tuple[RunOn, str, str]


class NewsDesk:
    """Works out a sweep's news. It takes the sweep row by row, so that its results need not all be in memory."""

    def __init__(self, left_out_sdks: Collection[str] = (), issues: IssueMatcher | None = None) -> None:
        self.rows: list[tuple[Row, list[Seen]]] = []
        """For the next sweep's memory."""
        self.unconfirmed: list[int] = []
        """The new failures that have had no rerun."""
        self.still_missing = 0
        """How many cells without an answer were told of before."""
        self._cells: Counter[_Target] = Counter()
        self._unanswered: Grouping[_Target, str] = Grouping(1)
        self._issues = issues or IssueMatcher(())
        self._left_out_sdks = left_out_sdks
        self._told: Grouping[_Cause, _Told] = Grouping(SHOWN_CELLS)
        self._between: defaultdict[tuple[str, RunOn, str, str], Counter[str]] = defaultdict(Counter)

    def take(self, row: Row, runs: Iterable[Run], seen: Iterable[Seen], earlier: Mapping[int, Result]) -> None:
        """Compares one row's runs with what is remembered of it, and notes the news.

        `earlier` has the results that `seen` names.
        """
        tonight, before = {run.first.sdk: run for run in runs}, {each.sdk: each for each in seen}
        kept = []
        below: Result | None = None
        is_below_new = False
        for sdk in sorted(tonight.keys() | before.keys(), key=version_order):
            was = before.get(sdk, Seen(sdk))
            last = None if was.result is None else earlier.get(was.result)
            if run := tonight.get(sdk):
                bases = [last, below] if last and below and is_below_new else [last or below]
                # A cell without an answer takes over from an SDK that the schedule has left behind.
                if not last and below and below.sdk not in tonight:
                    was = was._replace(result=below.id)
                kept.append(self._follow(run, was, bases))
            elif sdk in self._left_out_sdks:
                kept.append(was)
            elif not tonight:
                self._tell(NewsKind.MISSING, DROPPED, None, NewsCell(**row._asdict(), sdk=sdk, base_result=was.result))
            if run and run.latest.verdict.is_conclusive:
                below, is_below_new = run.latest, last is None
            elif last:
                below, is_below_new = last, False
        if kept:
            self.rows.append((row, kept))
        for lower, upper in pairwise(tonight[sdk] for sdk in sorted(tonight, key=version_order)):
            key = (lower.first.job, row.run_on, lower.first.sdk, upper.first.sdk)
            self._between[key][self._change(lower.latest, upper.latest).change.value] += 1

    def _change(self, base: Result | None, result: Result) -> Change:
        before = Standing.of(base) if base else None
        return in_words(pair_of(before, Standing.of(result), self._issues, fail_on_drift=False), base, result)

    def _follow(self, run: Run, was: Seen, bases: Iterable[Result | None]) -> Seen:
        result = run.latest
        target = (result.run_on, result.soc, result.sdk)
        self._cells[target] += 1
        if not run.first.verdict.is_conclusive:
            self._unanswered.add(target, run.first.summary)
        if not result.verdict.is_conclusive:
            self.still_missing += was.was_missing
            if not was.was_missing:
                unconfirmed = f"A {run.first.verdict} could not be confirmed: " if run.first.id != result.id else ""
                self._tell_of(NewsKind.MISSING, unconfirmed + result.summary, result.signature, result)
            return was._replace(was_missing=True)

        is_flaky = run.first.verdict != result.verdict
        if is_flaky and not was.flaky_for:
            reason = f"A {run.first.verdict}, then a {result.verdict} when it was run again. {run.first.summary}"
            self._tell_of(NewsKind.FLAKY, reason, run.first.signature, run.first)
        changes = (self._change(base, result) for base in bases)
        told = next((change for change in changes if self._tell_change(change)), None)
        if told and told.fails_gate and run.first.id == result.id:
            self.unconfirmed.append(result.id)
        if not told and was.was_known_issue and result.verdict.is_failure and not result.known_issue:
            self._tell_of(NewsKind.FAILING, f"{UNCOVERED} {result.summary}", result.signature, result)
        flaky_for = CALM_SWEEPS if is_flaky else max(0, was.flaky_for - 1)
        return Seen(was.sdk, result.id, was_known_issue=result.known_issue is not None, flaky_for=flaky_for)

    def _tell_change(self, change: Change) -> bool:
        base, result, reason = change.base, change.candidate, change.reason or ""
        assert result
        issue = change.resolves or (None if base and base.verdict.is_good else result.passes_despite)
        if change.fails_gate or change.cause == TESTED_AS_SHIPPED:
            kind = NewsKind.REGRESSED if change.change is ChangeKind.REGRESSED else NewsKind.FAILING
            self._tell_of(kind, reason, change.cause, result, base)
        elif issue:
            cell = _cell(result, base, reason)
            self._tell(NewsKind.KNOWN_ISSUE_PASSES, issue.reason, issue.reason, cell, issue.link)
        elif change.change is ChangeKind.FIXED or (change.change is ChangeKind.DRIFTED and not change.known_issue):
            self._tell_of(NewsKind(change.change.value), reason, change.cause, result, base)
        else:
            return False
        return True

    def _tell_of(
        self, kind: NewsKind, reason: str, cause: str | None, result: Result, base: Result | None = None
    ) -> None:
        self._tell(kind, reason, cause, _cell(result, base, reason))

    def _tell(self, kind: NewsKind, summary: str, cause: str | None, cell: NewsCell, link: str | None = None) -> None:
        signature = None if kind is NewsKind.KNOWN_ISSUE_PASSES else cause
        self._told.add((kind, cause or summary, link), _Told(summary, signature, cell))

    def news(self) -> list[NewsItem]:
        """Gives the news so far: the most pressing kind first, and within it the largest group."""
        untested = [NewsItem(kind=NewsKind.PROBLEM, summary=each) for each in self._untested()]
        items = [*untested, *map(_item, self._told.groups())]
        return sorted(items, key=lambda item: (list(NewsKind).index(item.kind), -item.count))

    def _untested(self) -> list[str]:
        """Names the targets on which no cell got an answer. That is news each time, or silence would reassure."""
        dead = [group for group in self._unanswered.groups() if group.count == self._cells[group.cause]]
        if dead and len(dead) == len(self._cells):
            return [f"Nothing was tested: no answer for {counted(self._cells.total(), 'cell')}. {dead[0].example}"]
        return [
            f"Nothing was tested on {soc} with SDK {sdk} ({run_on}): no answer for {counted(each.count, 'cell')}. "
            f"{each.example}"
            for each in dead
            for run_on, soc, sdk in [each.cause]
        ]

    def between_sdks(self) -> list[SdkComparison]:
        """Counts the changes between each two neighbouring SDKs, whether or not they are news."""
        return [
            SdkComparison(job=job, run_on=run_on, base_sdk=base_sdk, sdk=sdk, changes=dict(counts))
            for (job, run_on, base_sdk, sdk), counts in self._between.items()
        ]


def _item(group: Group[_Cause, _Told]) -> NewsItem:
    (kind, _, link), first = group.cause, group.example
    cells = tuple(told.cell for told in group.cells)
    return NewsItem(
        kind=kind, summary=first.summary, signature=first.signature, count=group.count, cells=cells, link=link
    )


def _cell(result: Result, base: Result | None, reason: str) -> NewsCell:
    return NewsCell(
        **result.key._asdict(),
        result=result.id,
        verdict=result.verdict,
        base_result=base.id if base else None,
        base_sdk=base.sdk if base else None,
        reason=reason,
    )


def new_problems(problems: Iterable[str], memory: Memory) -> list[NewsItem]:
    """Gives an item of news for each problem that the last sweep did not have."""
    return [NewsItem(kind=NewsKind.PROBLEM, summary=each) for each in problems if each not in memory.problems]
