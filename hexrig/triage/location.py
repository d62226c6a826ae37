"""Finds where the numbers go wrong, as a pure function of each node's errors."""

from collections.abc import Iterator
from math import log10
from typing import Literal

from hexrig.findings import Location, NodeAccuracy, Place
from hexrig.judging.accuracy import Thresholds
from hexrig.record import Record
from hexrig.result import EXACT_DB
from hexrig.triage.outline import Outline, OutlineNode

# Near-ties go either way, so integers are wrong only where they are far off.
MIN_INTEGER_DB = 10.0
# A node that is only a little under the threshold does not explain a far worse one.
EXPLAINS_WITHIN_DB = 10.0
MAX_SUSPECTS = 8

Kind = Literal["own", "accumulated", "quantizer"]


class Distance(Record):
    """How far a tensor is from its reference, as the root mean squares of the reference and the error."""

    signal: float
    noise: float

    @property
    def db(self) -> float | None:
        """Gives the SQNR, or None where there is error and no signal."""
        if self.noise == 0 or self.signal == 0:
            return None if self.noise else EXACT_DB
        return round(max(-EXACT_DB, min(EXACT_DB, 20 * (log10(self.signal) - log10(self.noise)))), 1)


class NodeError(Record):
    """One node's errors: with all that came before it, by itself, and from quantizing alone."""

    partition: int | None = None
    total: Distance | None = None
    own: Distance | None = None
    quantizer: Distance | None = None


class NodeErrors(Record):
    """The errors of a graph's nodes, by their names."""

    nodes: dict[str, NodeError]


def locate(outline: Outline, errors: NodeErrors, limits: Thresholds, is_quantizers: bool) -> Location:
    """Finds the first node at fault, and gives every node's figures.

    `is_quantizers` says that the quantized graph is already wrong in PyTorch.
    """
    shown = [node for node in outline.nodes if node.value and node.kind not in ("parameter", "buffer")]
    measured = [(node, errors.nodes.get(node.name, NodeError())) for node in shown]
    kinds: tuple[Kind, ...] = ("quantizer",) if is_quantizers else ("own", "accumulated")
    kind, bad = next(((kind, bad) for kind in kinds if (bad := dict(_bad(measured, kind, limits)))), (None, {}))
    nodes = tuple(
        NodeAccuracy(
            **dict(outline.place(node.name)),
            partition=error.partition,
            sqnr_db=error.total and error.total.db,
            own_sqnr_db=error.own and error.own.db,
            quantizer_sqnr_db=error.quantizer and error.quantizer.db,
        )
        for node, error in measured
    )
    threshold_db = limits.min_sqnr_float_db if is_quantizers else limits.min_sqnr_db
    if kind is None:
        summary = "On the emulator no node that could be read is wrong. Dumping stops fusion, which can hide a fault."
        return Location(nodes=nodes, summary=summary, threshold_db=threshold_db)
    if kind == "own":
        suspects, summary = _broken_node(outline, errors, bad)
    elif kind == "quantizer":
        suspects, summary = _steepest_loss(outline, nodes, next(iter(bad)))
    else:
        first, db = next(iter(bad.items()))
        place = described(outline.place(first))
        suspects, summary = [first], f"No node is wrong by itself. Their errors add up, to {db:g} dB at {place}."
    return Location(
        nodes=tuple(
            node.model_copy(update={"is_bad": node.name in bad or node.name == suspects[-1]}) for node in nodes
        ),
        summary=summary,
        kind=kind,
        first_bad=suspects[-1],
        suspects=tuple(suspects),
        threshold_db=threshold_db,
    )


def _broken_node(outline: Outline, errors: NodeErrors, bad: dict[str, float]) -> tuple[list[str], str]:
    bar_db = max(min(bad.values()), 0) + EXPLAINS_WITHIN_DB
    first = next(name for name, db in bad.items() if db <= bar_db)
    summary = (
        f"The first bad node is {described(outline.place(first))}: {bad[first]:g} dB from PyTorch on the same inputs."
    )
    if unread := _unread_before(outline, errors, first):
        names = ", ".join(described(outline.place(name)) for name in unread)
        summary += f" It reads {names}, which the HTP gives no tensor for."
    return [*unread, first], summary


def _steepest_loss(outline: Outline, nodes: tuple[NodeAccuracy, ...], first_under: str) -> tuple[list[str], str]:
    """The node that passes the limit may only add the last straw: blame the one before it that adds most noise."""
    decibels = {node.name: node.quantizer_sqnr_db for node in nodes}
    noise: dict[str, float] = {}
    added: dict[str, float] = {}
    for node in outline.nodes:
        inherited, db = max((noise[name] for name in node.reads), default=0), decibels.get(node.name)
        noise[node.name] = inherited if db is None else 10 ** (-db / 10)
        added[node.name] = noise[node.name] - inherited
    upstream = {first_under}
    for node in reversed(outline.nodes):
        upstream.update(node.reads if node.name in upstream else ())
    first = max((node.name for node in nodes if node.name in upstream), key=added.__getitem__)
    first = first_under if decibels[first_under] is None else first
    summary = f"The first bad node is {described(outline.place(first))}: quantizing loses most there, "
    summary += f"down to {decibels[first] or 0:g} dB from float in PyTorch itself."
    return [first], summary + ("" if first == first_under else f" It is under the limit from {first_under}.")


def _bad(measured: list[tuple[OutlineNode, NodeError]], kind: Kind, limits: Thresholds) -> Iterator[tuple[str, float]]:
    for node, error in measured:
        distance = {"own": error.own, "accumulated": error.total, "quantizer": error.quantizer}[kind]
        if distance is None or node.value is None:
            continue
        allowed_noise, min_db = (
            node.encoding.scale * limits.max_rms_steps * 1.001 if node.encoding else 0,
            limits.min_sqnr_db,
        )
        if kind == "quantizer":
            allowed_noise, min_db = 0, limits.min_sqnr_float_db
        elif "float" not in node.value.dtype:
            min_db = MIN_INTEGER_DB
        # Without a signal, any noise is all that there is.
        db = distance.db or 0.0
        if db < min_db and distance.noise > allowed_noise:
            yield node.name, db


def _unread_before(outline: Outline, errors: NodeErrors, name: str) -> list[str]:
    """The ops whose error would first show in this node: constants, and those that lowering merged into it."""
    found: set[str] = set()
    waiting = list(outline.maker(name).reads)
    while waiting and len(found) < MAX_SUSPECTS:
        node = outline.by_name[waiting.pop(0)]
        is_read = (error := errors.nodes.get(node.name)) and error.own
        if node.kind in ("call", "item") and not is_read and node.name not in found:
            found.add(node.name)
            waiting += node.reads
    return [name for name in outline.calls if name in found]


def described(place: Place) -> str:
    """Spells a node with its op and its source line."""
    line = f", {place.source.file}:{place.source.line}" if place.source else ""
    return f"{place.name} ({place.op}{line})"
