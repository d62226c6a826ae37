"""What changed between two sets of results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum

from hexrig.errors import InputError
from hexrig.record import Record
from hexrig.result import EXACT_DB, SCALE_MISMATCH, Result, Verdict
from hexrig.selector import Selector

DRIFT_DB = 3.0
RANKS = {Verdict.PASS: 0, Verdict.COMPILED: 0, Verdict.UNFUSED: 1, Verdict.FALLBACK: 2}
WORST_RANK = 3
# The fields of a result that each kind of selector term stands for.
DIMENSIONS = {"soc": ("soc",), "build": ("build",), "sdk": ("sdk", "runtime_sdk"), "executor": ("run_on",)}


class ChangeKind(StrEnum):
    REGRESSED = "regressed"
    CHANGED = "changed"
    FIXED = "fixed"
    DRIFTED = "drifted"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    REMOVED = "removed"
    SAME = "same"


class Change(Record):
    case: str
    precision: str
    recipe: str
    soc: str
    change: ChangeKind
    reason: str | None
    fails_gate: bool
    base: Result | None
    candidate: Result | None


def compare(
    base: Selector,
    base_results: Sequence[Result],
    candidate: Selector,
    candidate_results: Sequence[Result],
    for_gate: bool = False,
) -> list[Change]:
    """Pair results that are each their cell's latest.

    For a gate, each candidate is set against its one base, and a base that the job did not run is left out.
    """
    varied = _varied(base, base_results, candidate, candidate_results)
    fields = [
        "case",
        "recipe",
        *(name for kind in DIMENSIONS if kind not in varied for name in DIMENSIONS[kind]),
    ]
    bases, candidates = _by_key(base_results, fields), _by_key(candidate_results, fields)
    changes = []
    for key in sorted(candidates if for_gate else bases.keys() | candidates.keys()):
        _refuse_ambiguity("base", base, bases[key])
        if not for_gate:
            _refuse_ambiguity("candidate", candidate, candidates[key])
        before = next(iter(bases[key]), None)
        changes += [change_between(before, after) for after in candidates[key]] or [change_between(before, None)]
    return changes


def _varied(
    base: Selector, base_results: Sequence[Result], candidate: Selector, candidate_results: Sequence[Result]
) -> set[str]:
    varied = {kind for kind in DIMENSIONS if base.terms.get(kind) != candidate.terms.get(kind)}
    # Two jobs or labels vary the toolchain without naming it, when they have none in common.
    if (base.terms.get("job"), base.labels) != (candidate.terms.get("job"), candidate.labels):
        for kind in ("sdk", "build"):
            if {getattr(r, kind) for r in base_results}.isdisjoint(getattr(r, kind) for r in candidate_results):
                varied.add(kind)
    return varied


def _by_key(results: Iterable[Result], fields: list[str]) -> defaultdict[tuple[str, ...], list[Result]]:
    grouped = defaultdict(list)
    for result in results:
        grouped[tuple(getattr(result, name) for name in fields)].append(result)
    return grouped


def _refuse_ambiguity(side: str, selector: Selector, results: list[Result]) -> None:
    for kind, (name, *_) in DIMENSIONS.items():
        if len(values := sorted({getattr(result, name) for result in results})) > 1:
            choices = " or ".join(f"{kind}:{value}" for value in values)
            raise InputError(f"{selector} has {results[0].case} more than once; add {choices} to it", side)


def change_between(base: Result | None, candidate: Result | None) -> Change:
    either = candidate or base
    assert either
    kind, reason = _classify(base, candidate)
    is_failing = candidate is not None and candidate.verdict.is_failure
    fails_as_before = base is not None and (base.verdict, base.signature) == (
        either.verdict,
        either.signature,
    )
    is_news = kind in (ChangeKind.ADDED, ChangeKind.CHANGED) and is_failing and not fails_as_before
    return Change(
        case=either.case,
        precision=either.precision,
        recipe=either.recipe,
        soc=either.soc,
        change=kind,
        reason=reason,
        fails_gate=kind is ChangeKind.REGRESSED or is_news,
        base=base,
        candidate=candidate,
    )


def _classify(base: Result | None, candidate: Result | None) -> tuple[ChangeKind, str | None]:
    for side in (candidate, base):
        if side and not side.verdict.is_conclusive:
            return ChangeKind.INCONCLUSIVE, side.summary
    if base is None or candidate is None:
        return (ChangeKind.ADDED, candidate.summary) if candidate else (ChangeKind.REMOVED, None)
    if base.case_digest != candidate.case_digest:
        return ChangeKind.CHANGED, f"The case's definition changed. {candidate.summary}"
    before, after = (RANKS.get(side.verdict, WORST_RANK) for side in (base, candidate))
    if after != before:
        return (
            (ChangeKind.REGRESSED, candidate.summary)
            if after > before
            else (ChangeKind.FIXED, f"Before: {base.summary}")
        )
    if (base.verdict == candidate.verdict or candidate.verdict.is_good) and (loss := _loss(base, candidate)):
        return ChangeKind.REGRESSED, loss
    if base.signature != candidate.signature:
        return ChangeKind.CHANGED, f"It fails in another way. {candidate.summary}"
    drift = _drift(base, candidate)
    return (ChangeKind.DRIFTED, drift) if drift else (ChangeKind.SAME, None)


def _loss(base: Result, candidate: Result) -> str | None:
    """What got worse within one verdict."""
    was_fused = {(fusion.pattern, fusion.nodes) for fusion in base.fusions if fusion.fused}
    for fusion in candidate.fusions:
        if fusion.fused is False and (fusion.pattern, fusion.nodes) in was_fused:
            return f"{fusion.pattern} is no longer fused."
    if base.delegation and candidate.delegation:
        before, after = base.delegation.cpu_ops, candidate.delegation.cpu_ops
        if len(after) > len(before):
            return f"More ops are on the CPU: {', '.join(Counter(after) - Counter(before))}."
    old, new = ([d for d in side.diagnostics if d.kind == SCALE_MISMATCH] for side in (base, candidate))
    if gained := Counter(d.signature for d in new) - Counter(d.signature for d in old):
        return f"A new scale mismatch: {next(d.message for d in new if d.signature in gained)}."
    return None


def _drift(base: Result, candidate: Result) -> str | None:
    before, after = (side.accuracy.sqnr_db if side.accuracy else None for side in (base, candidate))
    # One step off in one element takes an exact match down by a hundred decibels, and means nothing.
    if before is None or after is None or EXACT_DB in (before, after) or abs(after - before) <= DRIFT_DB:
        return None
    return f"SQNR went from {before:.1f} to {after:.1f} dB."
