"""Turns pairs of results into the gate's answer: an exit status, a headline, and findings by topic and cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from hexrig.changes import Change, ChangeKind
from hexrig.compare.change_rules import TESTED_AS_SHIPPED, Pair, fails_alike
from hexrig.compare.grouping import Group, by_cause
from hexrig.compare.metric_shifts import has_fallen
from hexrig.compare.notices import names_in_brief, told_once
from hexrig.compare.standing import Standing
from hexrig.compare.traits import notices_in, standards_in
from hexrig.exit_status import ExitStatus, worst
from hexrig.gate import Finding, Gate, Side, ToldCell, ToldMetric, Topic
from hexrig.known_issue import StoredIssue
from hexrig.result import Verdict
from hexrig.values.counts import counted

LISTED_CELLS = 100
STATUS_OF_TOPIC = {
    Topic.INVALID: ExitStatus.BAD_INPUT,
    Topic.FAILING: ExitStatus.FAILURE,
    Topic.UNANSWERED: ExitStatus.LAB_FAILED,
}
_TOPIC_OF_CHANGE = {ChangeKind.FIXED: Topic.FIXED, ChangeKind.DRIFTED: Topic.DRIFTED}
_ONE_SIDED = {
    ChangeKind.ADDED: "The base has no result for these, and nothing is wrong with them.",
    ChangeKind.REMOVED: "The candidate has no result for these.",
}
_ASIDES = {
    Topic.UNANSWERED: "without an answer",
    Topic.FLAKY: "flaky",
    Topic.FIXED: "fixed",
    Topic.DRIFTED: "drifted",
    Topic.KNOWN: "under known issues",
    Topic.RESOLVED: "now passing despite a known issue",
}

_Cause = tuple[Topic, ChangeKind, str | None, StoredIssue | None]


class Entry(NamedTuple):
    """One cell as the gate sees it: its pair, and what a rerun or a known issue adds to that."""

    pair: Pair
    """With the candidate's latest run."""
    first_run: Pair | None = None
    """The pair that failed the gate, where `pair` has the run that was to confirm it."""
    outdates: StoredIssue | None = None
    """A known issue that expects the candidate to fail."""

    @property
    def was_not_repeated(self) -> bool:
        """Tells whether the cell failed the gate at first, and did not when it was run again."""
        return self.first_run is not None and not self.pair.fails_gate

    @property
    def telling(self) -> Pair:
        """Gives the pair whose cause is reported: the first run's, if the rerun did not repeat its failure."""
        return self.first_run if self.first_run and self.was_not_repeated else self.pair


class Problem(NamedTuple):
    """Why a job as a whole has no answer, such as that it was cancelled."""

    status: ExitStatus
    text: str
    silences_cells: bool
    """Whether the cells' own statuses mean nothing yet: they lack their base or their confirmation."""


def topic_of(entry: Entry, has_base: bool) -> Topic | None:
    """Picks the topic under which a cell is reported, or None if there is nothing to say of it."""
    pair = entry.pair
    if pair.change is ChangeKind.INCONCLUSIVE:
        return Topic.INVALID if pair.candidate and pair.candidate.verdict is Verdict.INVALID else Topic.UNANSWERED
    if pair.fails_gate:
        return Topic.FAILING
    if entry.was_not_repeated or pair.flaky:
        return Topic.FLAKY
    if pair.resolves or entry.outdates:
        return Topic.RESOLVED
    if pair.known_issue:
        return Topic.KNOWN
    if pair.change in _ONE_SIDED:
        return Topic.ONE_SIDED if has_base else None
    return _TOPIC_OF_CHANGE.get(pair.change, Topic.OTHER if pair.cause else None)


def decide(
    entries: Sequence[Entry],
    in_words: Callable[[list[Pair]], Iterable[Change]],
    base: str | None,
    candidate: str,
    problem: Problem | None = None,
    warnings: Iterable[str] = (),
) -> Gate:
    """Works out the gate's answer from its cells.

    `in_words` is asked for only one pair of each finding, since it needs the full results.
    """
    findings = _findings(entries, in_words, base is not None)
    statuses = [STATUS_OF_TOPIC.get(finding.topic, ExitStatus.OK) for finding in findings]
    if problem:
        statuses = [problem.status, *([] if problem.silences_cells else statuses)]
    pairs = [entry.pair for entry in entries]
    candidates = [pair.candidate for pair in pairs if pair.candidate]
    changes, verdicts = Counter(pair.change for pair in pairs), Counter(cell.verdict for cell in candidates)
    warnings = list(warnings)
    if base and pairs and not problem and not any(pair.base and pair.candidate for pair in pairs):
        warnings.append(f"No cell has a result in {base} to be set against, so nothing was compared.")
    if untested := [pair for pair in pairs if pair.cause == TESTED_AS_SHIPPED]:
        warnings.append(
            f"The gate lets {counted(len(untested), 'failing cell')} through, since hexrig 0.1.0 made the baseline and "
            f"did not test these cases as they are: {names_in_brief(pair.either.case for pair in untested)}."
        )
    gate = Gate(
        exit_status=worst(statuses),
        headline="",
        base=base,
        candidate=candidate,
        problem=problem.text if problem else None,
        warnings=warnings,
        notices=told_once((cell.case, notices_in(cell.traits)) for cell in candidates),
        counts={kind: changes[kind] for kind in ChangeKind if kind in changes},
        verdicts={verdict: verdicts[verdict] for verdict in reversed(Verdict) if verdict in verdicts},
        executors=dict(Counter(cell.executor for cell in candidates).most_common()),
        only_in_base=len(pairs) - len(candidates),
        only_in_candidate=sum(pair.base is None for pair in pairs) if base else 0,
        failing_as_before=sum(map(_fails_as_before, pairs)),
        findings=findings,
        metrics=_told_metrics(pairs),
    )
    is_silenced = problem is not None and gate.exit_status is problem.status
    return gate.model_copy(update={"headline": f"No answer: {gate.problem}" if is_silenced else _headline(gate)})


def _fails_as_before(pair: Pair) -> bool:
    before, after = pair.base, pair.candidate
    return bool(before and after and after.verdict.is_failure and fails_alike(before, after))


def _findings(
    entries: Sequence[Entry], in_words: Callable[[list[Pair]], Iterable[Change]], has_base: bool
) -> list[Finding]:
    groups = by_cause((_cause(topic, entry), entry) for entry in entries if (topic := topic_of(entry, has_base)))
    examples = in_words([group.example.telling for group in groups])
    findings = [_finding(group, example, has_base) for group, example in zip(groups, examples, strict=True)]
    topics, kinds = list(Topic), list(ChangeKind)
    return sorted(findings, key=lambda f: (topics.index(f.topic), kinds.index(f.change), -f.count, f.cause or ""))


def _cause(topic: Topic, entry: Entry) -> _Cause:
    telling = entry.telling
    return topic, telling.change, telling.cause, entry.pair.resolves or entry.outdates or entry.pair.known_issue


def _finding(group: Group[_Cause, Entry], example: Change, has_base: bool) -> Finding:
    topic, change, cause, issue = group.cause
    return Finding(
        topic=topic,
        change=change,
        cause=cause,
        reason=_reason(topic, example),
        count=group.count,
        one_sided=sum(None in (each.pair.base, each.pair.candidate) for each in group.cells) if has_base else 0,
        known_issue=issue,
        cells=[_told(each) for each in _cases_first(group.cells)[:LISTED_CELLS]],
    )


def _cases_first(members: list[Entry]) -> list[Entry]:
    """Lists every case once before any twice, so that one case on many SoCs does not fill a short list."""
    turns: defaultdict[str, Iterator[int]] = defaultdict(count)
    return sorted(members, key=lambda each: next(turns[each.pair.either.case]))


def _reason(topic: Topic, example: Change) -> str:
    if topic is Topic.ONE_SIDED:
        return _ONE_SIDED[example.change]
    if example.cause is None and topic is Topic.FLAKY:
        return "Recent runs of the cell disagree."
    if example.cause is None and topic is Topic.RESOLVED:
        return "It is expected to fail, and does not."
    either = example.candidate or example.base
    return example.reason or next(iter(example.notes), either.summary if either else "")


def _told(entry: Entry) -> ToldCell:
    pair, cell = entry.pair, entry.pair.either
    return ToldCell(
        **cell.key._asdict(),
        base=_side(pair.base),
        candidate=_side(pair.candidate),
        first_run=_side(entry.first_run.candidate) if entry.first_run else None,
        # Each side shows its own SQNR and metrics.
        details=tuple(
            each.text for each in entry.telling.differences if not each.cause.startswith(("sqnr:", "metric_moved:"))
        ),
        flaky=pair.flaky,
    )


def _side(cell: Standing | None) -> Side | None:
    if cell is None:
        return None
    return Side(
        result=cell.id,
        verdict=cell.verdict,
        sqnr_db=cell.sqnr_db,
        failed_float_db=cell.failed_float_db,
        sqnr_float_db=cell.sqnr_float_db,
        metrics=cell.metrics,
    )


def _told_metrics(pairs: Iterable[Pair]) -> list[ToldMetric]:
    told = [
        ToldMetric(
            **pair.candidate.key._asdict(),
            name=name,
            lower_is_better=new.lower_is_better,
            of_float=new.of_float,
            base=old.figure if (old := pair.base and standards_in(pair.base.traits).get(name)) else None,
            candidate=new.figure,
            has_fallen=bool(old and has_fallen(old, new)),
        )
        for pair in pairs
        if pair.candidate
        for name, new in standards_in(pair.candidate.traits).items()
    ]
    return sorted(told, key=lambda each: (not each.has_fallen, each.base is None, each.base == each.candidate))[
        :LISTED_CELLS
    ]


def _headline(gate: Gate) -> str:
    cells, total = gate.cells_by_topic, counted(sum(gate.counts.values()), "cell")
    failure = "new failure" if gate.base else "failure"
    causes = counted(len({finding.cause for finding in gate.about(Topic.FAILING)}), "cause")
    opening = {
        ExitStatus.OK: f"Passed: no {failure} in {total}",
        ExitStatus.FAILURE: f"Failed: {counted(cells[Topic.FAILING], failure)} in {total}, from {causes}",
        ExitStatus.BAD_INPUT: f"Bad input: PyTorch itself cannot run {cells[Topic.INVALID]:,} of {total}",
        ExitStatus.LAB_FAILED: f"No answer for {cells[Topic.UNANSWERED]:,} of {total}",
    }[gate.exit_status]
    asides = [
        f"{cells[topic]:,} {words}"
        for topic, words in {Topic.FAILING: "failing", **_ASIDES}.items()
        if cells[topic] and STATUS_OF_TOPIC.get(topic) is not gate.exit_status
    ]
    return f"{opening}{'; ' if asides else ''}{', '.join(asides)}."
