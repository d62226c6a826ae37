"""Decides what changed between two results of a cell, and whether that fails the gate."""

from collections.abc import Sequence
from typing import NamedTuple

from hexrig.changes import Change, ChangeKind
from hexrig.compare.known_issue_rules import NEEDS_A_RUN, IssueMatcher
from hexrig.compare.standing import Standing
from hexrig.compare.traits import Difference, trait_differences
from hexrig.known_issue import StoredIssue
from hexrig.result import EXACT_DB, Result, Verdict

DRIFT_DB = 3.0
# A small program grows by a page or two with any SDK.
SIZE_RATIO, SIZE_BYTES = 1.1, 16_384
WORST_RANK = 3
RANKS = {verdict: WORST_RANK for verdict in Verdict if verdict.is_conclusive} | {
    Verdict.PASS: 0,
    Verdict.COMPILED: 0,
    Verdict.UNFUSED: 1,
    Verdict.FALLBACK: 2,
}
NO_OUTPUTS = (Verdict.UNSUPPORTED, Verdict.COMPILE_ERROR, Verdict.RUN_ERROR, Verdict.COMPILED)
WEIGHTS = ("loss", "drift", "note")
EDITED = "case_edited"
TESTED_AS_SHIPPED = "tested_as_shipped"


class Pair(NamedTuple):
    """A cell's standings on both sides, and how they differ.

    `in_words` makes a `Change` of it, given the full results.
    """

    base: Standing | None
    candidate: Standing | None
    change: ChangeKind
    cause: str | None = None
    differences: Sequence[Difference] = ()
    fails_gate: bool = False
    known_issue: StoredIssue | None = None
    resolves: StoredIssue | None = None

    @property
    def either(self) -> Standing:
        """Gives the candidate, or the base where there is no candidate."""
        either = self.candidate or self.base
        assert either
        return either

    @property
    def flaky(self) -> bool:
        """Tells whether the cell is flaky on either side."""
        return any(side and side.flaky for side in (self.base, self.candidate))


def pair_of(base: Standing | None, candidate: Standing | None, issues: IssueMatcher, fail_on_drift: bool) -> Pair:
    """Decides how a cell changed, which known issue covers that, and whether it fails the gate."""
    pair = _by_results(base, candidate, issues, fail_on_drift)
    is_blocking = pair.fails_gate or (candidate is not None and candidate.verdict is Verdict.INVALID)
    if is_blocking and base and candidate and was_tested_otherwise(base, candidate):
        return Pair(base, candidate, ChangeKind.CHANGED, TESTED_AS_SHIPPED)
    return pair


def may_be_the_rules(pair: Pair) -> bool:
    """Tells whether different rules judged a pair's sides, and it is not simply good on both."""
    base, candidate = pair.base, pair.candidate
    if base is None or candidate is None or base.rules_version == candidate.rules_version:
        return False
    return pair.change is not ChangeKind.SAME or not candidate.verdict.is_good


def was_tested_otherwise(base: Standing, candidate: Standing) -> bool:
    """Tells whether the base is from release 0.1.0, which changed something in the case that the candidate keeps."""
    is_comparable = base.verdict.is_conclusive and base.case_digest == candidate.case_digest
    return is_comparable and base.kept_traits is None and bool(candidate.kept_traits)


def fails_alike(base: Standing, candidate: Standing) -> bool:
    """Tells whether two results have one verdict and one signature, also where only one has today's name for it."""
    if base.rules_version == candidate.rules_version or base.signature == candidate.signature:
        return (base.verdict, base.signature) == (candidate.verdict, candidate.signature)
    return base.verdict == candidate.verdict and not set(base.signatures).isdisjoint(candidate.signatures)


def _by_results(base: Standing | None, candidate: Standing | None, issues: IssueMatcher, fail_on_drift: bool) -> Pair:
    kind, cause, differences = _classify(base, candidate)
    if candidate is None or kind is ChangeKind.INCONCLUSIVE:
        return Pair(base, candidate, kind, cause)
    if kind is ChangeKind.SAME:
        return Pair(base, candidate, kind, cause, differences, False, candidate.known_issue)

    fails_as_before = base is not None and fails_alike(base, candidate)
    fails_anew = candidate.verdict.is_failure and kind is not ChangeKind.FIXED and not fails_as_before
    weights = WEIGHTS[:2] if fail_on_drift else WEIGHTS[:1]
    losses = [each.cause for each in differences if each.weight in weights]
    issue = candidate.known_issue or issues.covering(candidate)
    if not issue and losses and not fails_anew:
        covers = [issues.covering(candidate, loss) for loss in losses]
        issue = covers[0] if all(covers) else None
    falls = [each.cause for each in differences if each.is_of_metric and each.weight == "loss"]
    if not all(issues.covering(candidate, fall) for fall in falls):
        # An issue for another fault of the cell, such as a fallback, says nothing of its metric.
        issue = None
    resolves = (base.known_issue or issues.covering(base)) if base and _proves_fixed(base, candidate) else None
    return Pair(base, candidate, kind, cause, differences, (fails_anew or bool(losses)) and not issue, issue, resolves)


def _proves_fixed(base: Standing, candidate: Standing) -> bool:
    never_ran = base.verdict not in NEEDS_A_RUN
    return candidate.verdict is Verdict.PASS or (candidate.verdict is Verdict.COMPILED and never_ran)


def _classify(base: Standing | None, candidate: Standing | None) -> tuple[ChangeKind, str | None, Sequence[Difference]]:
    for side in (candidate, base):
        if side and side.verdict not in RANKS:
            return ChangeKind.INCONCLUSIVE, side.signature, ()
    if base is None or candidate is None:
        return (ChangeKind.ADDED, candidate.signature, ()) if candidate else (ChangeKind.REMOVED, None, ())
    before, after = RANKS[base.verdict], RANKS[candidate.verdict]
    is_edited, in_metrics = base.case_digest != candidate.case_digest, _metric_differences(base, candidate)
    if after > before and not is_edited:
        return ChangeKind.REGRESSED, candidate.signature, in_metrics
    if in_metrics and in_metrics[0].weight == "loss" and (is_edited or after < before):
        return ChangeKind.REGRESSED, in_metrics[0].cause, in_metrics
    if is_edited:
        return ChangeKind.CHANGED, candidate.signature or EDITED, in_metrics
    if after < before:
        return ChangeKind.FIXED, base.signature, in_metrics
    differences = _differences(base, candidate) if base.verdict is candidate.verdict or after == 0 else ()
    if differences and differences[0].weight == "loss":
        return ChangeKind.REGRESSED, differences[0].cause, differences
    if base.signature != candidate.signature and not fails_alike(base, candidate):
        return ChangeKind.CHANGED, candidate.signature, differences
    if not differences:
        return ChangeKind.SAME, None, ()
    return (
        ChangeKind.DRIFTED if differences[0].weight == "drift" else ChangeKind.SAME,
        differences[0].cause,
        differences,
    )


def _metric_differences(base: Standing, candidate: Standing) -> list[Difference]:
    """Lists how the metrics differ, weightiest first. A candidate that did not run has lost none."""
    if base.traits == candidate.traits or candidate.verdict in NO_OUTPUTS:
        return []
    found = (each for each in trait_differences(base.traits, candidate.traits) if each.is_of_metric)
    return sorted(found, key=lambda each: WEIGHTS.index(each.weight))


def _differences(base: Standing, candidate: Standing) -> list[Difference]:
    """Lists how two results of the same rank differ, weightiest first."""
    found = []
    old, new = base.sqnr_db, candidate.sqnr_db
    # One step off in one element takes an exact match down by a hundred decibels, and means nothing.
    if old is not None and new is not None and abs(new - old) > DRIFT_DB and EXACT_DB not in (old, new):
        cause = f"sqnr:{'lower' if new < old else 'higher'}"
        found.append(Difference("drift", cause, f"SQNR went from {old:.1f} to {new:.1f} dB"))
    if base.traits != candidate.traits:
        found += trait_differences(base.traits, candidate.traits)
        found.sort(key=lambda each: WEIGHTS.index(each.weight))
    old, new = base.program_bytes, candidate.program_bytes
    if old and new and abs(new - old) >= SIZE_BYTES and max(old, new) >= SIZE_RATIO * min(old, new):
        text = f"The program went from {old:,} to {new:,} bytes ({new / old - 1:+.0%})"
        found.append(Difference("note", f"program_size:{'larger' if new > old else 'smaller'}", text))
    return found


def in_words(pair: Pair, base: Result | None, candidate: Result | None) -> Change:
    """Turns a pair into a `Change`, with a reason and notes from its full results."""
    messages = {each.signature: each.message for each in candidate.diagnostics} if candidate else {}
    sentences = [
        f"{each.text}: {messages[each.cause].rstrip('.')}." if each.cause in messages else f"{each.text}."
        for each in pair.differences
    ]
    is_own_cause = bool(sentences) and pair.cause == pair.differences[0].cause
    has_own_reason = is_own_cause and pair.change in (ChangeKind.REGRESSED, ChangeKind.DRIFTED)
    for name, side, stored in (("base", pair.base, base), ("candidate", pair.candidate, candidate)):
        if side and stored and side.verdict != stored.verdict:
            sentences.append(f"The {name} is stored as {stored.verdict}, and is {side.verdict} by today's rules.")
    return Change(
        case=pair.either.case,
        precision=pair.either.precision,
        recipe=pair.either.recipe,
        soc=pair.either.soc,
        change=pair.change,
        reason=sentences.pop(0) if has_own_reason else _reason(pair, base, candidate),
        fails_gate=pair.fails_gate,
        cause=pair.cause,
        notes=tuple(sentences),
        flaky=pair.flaky,
        known_issue=pair.known_issue,
        resolves=pair.resolves,
        base=base,
        candidate=candidate,
    )


def _reason(pair: Pair, base: Result | None, candidate: Result | None) -> str | None:
    kind = pair.change
    if candidate and pair.cause == TESTED_AS_SHIPPED:
        opening = "The base is from hexrig 0.1.0, which did not test this case as it is, so the gate lets it through"
        return f"{opening}. Now it is {candidate.verdict}: {candidate.summary}"
    if kind is ChangeKind.INCONCLUSIVE:
        return next(side.summary for side in (candidate, base) if side and not side.verdict.is_conclusive)
    if candidate is None or kind is ChangeKind.SAME:
        return None
    if base and kind is ChangeKind.FIXED:
        return f"Before: {base.summary}"
    if base and kind is ChangeKind.CHANGED:
        is_edited = base.case_digest != candidate.case_digest
        opening = "The case's definition changed" if is_edited else "It fails in another way"
        return f"{opening}. {candidate.summary}"
    return candidate.summary
