"""A graph as it is to be drawn, and how a long one is shortened."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

MIN_FOLDED = 3
ENDS = 4
"""How many boxes stay at each end of a folded graph."""


@dataclass(frozen=True)
class Box:
    """A node of a graph as it is to be drawn, before it has a place."""

    name: str
    label: str
    inputs: tuple[str, ...] = ()
    note: str = ""
    tooltip: str = ""
    kind: str = "op"
    """A class of the style sheet: `op`, `value`, `folded`, or a mark: `bad`, `cpu`, `unfused`, `fused`."""
    badge: str = ""
    group: int | None = None
    """Boxes of one fusion share it."""


def folded(boxes: Sequence[Box], limit: int) -> list[Box]:
    """Shortens a graph to about `limit` boxes, keeping its ends and the marked boxes with their neighbours.

    The boxes are in topological order, so a run of them can become one without making a cycle.
    """
    if len(boxes) <= limit:
        return list(boxes)
    kept = _kept(boxes, limit)
    shown: list[Box] = []
    stand_ins: dict[str, str] = {}
    for is_kept, run in ((key, list(group)) for key, group in groupby(boxes, lambda box: box.name in kept)):
        if is_kept or len(run) < MIN_FOLDED:
            shown += run
        else:
            shown.append(_stand_in(run))
            stand_ins |= dict.fromkeys((box.name for box in run), run[0].name)
    return [replace(box, inputs=tuple(stand_ins.get(name, name) for name in box.inputs)) for box in shown]


def _kept(boxes: Sequence[Box], limit: int) -> set[str]:
    kept = {box.name for box in (*boxes[:ENDS], *boxes[-ENDS:])}
    users: dict[str, list[str]] = {}
    for box in boxes:
        for name in box.inputs:
            users.setdefault(name, []).append(box.name)
    for box in (box for kind in ("bad", "cpu", "unfused") for box in boxes if box.kind == kind):
        if len(kept) < limit // 2:
            kept |= {box.name, *box.inputs[:2], *users.get(box.name, ())[:2]}
    for box in boxes:
        if len(kept) < limit // 2:
            kept.add(box.name)
    return kept


def _stand_in(run: Sequence[Box]) -> Box:
    common = Counter(box.label for box in run).most_common()
    return Box(
        name=run[0].name,
        label=f"{len(run):,} more",
        inputs=tuple(name for box in run for name in box.inputs),
        note=", ".join(label for label, _ in common[:3]),
        tooltip="\n".join(f"{count} × {label}" for label, count in common[:12]),
        kind="folded",
    )
