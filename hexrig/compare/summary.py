"""Sums up a comparison: its counts, and one entry for each cause."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from hexrig.changes import Change, ChangeKind
from hexrig.compare.change_rules import Pair
from hexrig.compare.grouping import by_cause
from hexrig.comparison import ChangedCell, ChangeGroup, Comparison
from hexrig.values.socs import soc_order

LISTED_CELLS = 20


def summarize(
    pairs: Sequence[Pair],
    in_full: Callable[[list[Pair]], Iterable[Change]],
    base: str,
    candidate: str,
    more_same: int = 0,
    more_known: int = 0,
) -> Comparison:
    """Counts the changes of a comparison, and groups them by cause.

    `in_full` is asked for only one pair of each group. `more_same` counts unchanged cells that `pairs` leaves out, and
    `more_known` those of them that an issue covers.
    """
    causes = by_cause(
        ((pair.change, pair.cause), pair)
        for pair in pairs
        # `pair.flaky` is spelled out, as it would be most of the time that an unchanged cell takes.
        if pair.cause
        or pair.change is not ChangeKind.SAME
        or (pair.base and pair.base.flaky)
        or (pair.candidate and pair.candidate.flaky)
    )
    examples = in_full([group.example for group in causes])
    groups = [_group(group.cells, example) for group, example in zip(causes, examples, strict=True)]
    kinds = list(ChangeKind)
    counts = Counter(pair.change for pair in pairs) + Counter({ChangeKind.SAME: more_same})
    return Comparison(
        base=base,
        candidate=candidate,
        counts={kind: counts[kind] for kind in kinds if kind in counts},
        only_in_base=sum(pair.candidate is None for pair in pairs),
        only_in_candidate=sum(pair.base is None for pair in pairs),
        failing_gate=sum(group.failing_gate for group in groups),
        known=more_known + sum(pair.known_issue is not None for pair in pairs),
        flaky=sum(group.flaky for group in groups),
        groups=sorted(groups, key=lambda g: (not g.failing_gate, kinds.index(g.change), -g.count, g.cause or "")),
    )


def _group(members: list[Pair], example: Change) -> ChangeGroup:
    return ChangeGroup(
        change=example.change,
        cause=example.cause,
        reason=_reason(example),
        count=len(members),
        failing_gate=sum(pair.fails_gate for pair in members),
        flaky=sum(pair.flaky for pair in members),
        known_issues=list(dict.fromkeys(pair.known_issue for pair in members if pair.known_issue)),
        resolves=list(dict.fromkeys(pair.resolves for pair in members if pair.resolves)),
        cases=sorted({pair.either.case for pair in members}),
        socs=sorted({pair.either.soc for pair in members}, key=soc_order),
        cells=[changed_cell(pair) for pair in members[:LISTED_CELLS]],
    )


def _reason(example: Change) -> str:
    if example.cause is not None:
        return example.reason or example.notes[0]
    without_cause = {
        ChangeKind.ADDED: "Only the candidate has a result, and nothing is wrong with it.",
        ChangeKind.REMOVED: "Only the base has a result.",
        ChangeKind.SAME: "The result is the same, but runs of the cell disagree.",
    }
    return without_cause.get(example.change, example.reason or "")


def changed_cell(pair: Pair) -> ChangedCell:
    """Gives a pair as a group of changes lists it."""
    base, candidate = (side.id if side else None for side in (pair.base, pair.candidate))
    return ChangedCell(**pair.either.key._asdict(), base=base, candidate=candidate, flaky=pair.flaky)
