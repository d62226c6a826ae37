"""Spells nodes, ranges and remedies for a triage's sentences and tables."""

from collections import Counter
from collections.abc import Sequence

from hexrig.findings import Clipped, Location, NodeAccuracy, Place
from hexrig.observation import Executor
from hexrig.remedy import Remedy
from hexrig.values.counts import counted
from hexrig.values.figures import spell_figure

MAX_LISTED = 3


def described(place: Place) -> str:
    """Spells a node with its op and its source line."""
    line = f", {place.source.file}:{place.source.line}" if place.source else ""
    return f"{place.name} ({place.op}{line})"


def with_folded(place: Place, folded: Sequence[str]) -> str:
    """Spells a node, and any that were folded into it."""
    return described(place) + (f" with {', '.join(folded)} folded in" if folded else "")


def in_sample(number: int) -> str:
    """Names a sample, unless it is the first, which may well be the only one."""
    return f" in sample {number}" if number else ""


def phone_named(serial: str, executor: Executor) -> str:
    """Spells a phone, and says if it is a virtual one."""
    return f"the {'virtual ' if executor is Executor.VIRTUAL else ''}phone {serial}"


def listed(items: Sequence[str]) -> str:
    """Joins the first few items, and counts the rest."""
    rest = len(items) - MAX_LISTED
    return "; ".join(items[:MAX_LISTED]) + (f"; and {rest} more" if rest > 0 else "")


def span(ends: tuple[float, float]) -> str:
    """Spells a range, such as `0 to 5.97`."""
    return f"{ends[0] + 0:.4g} to {ends[1] + 0:.4g}"


def both_ranges(clipped: Clipped) -> str:
    """Spells the range that a clipped value was calibrated for, and the one that it had."""
    return f"calibrated for {span(clipped.calibrated)}, seen from {span(clipped.seen)}"


def remark(node: NodeAccuracy, location: Location) -> str:
    """Says in a few words what a node's figures do not: that it is at fault, clipped, folded, or only rounding."""
    is_broken = any(node.name in fault.suspects and fault.is_breakage for fault in location.faults)
    is_low = node.own_sqnr_db is not None and node.own_sqnr_db < (location.htp_threshold_db or 0)
    remarks = (
        "at fault" if node.is_bad and location.faults else None,
        f"clipped: {both_ranges(node.clipped)}" if node.clipped else None,
        f"folded into {node.folded_into}" if node.folded_into else None,
        f"off by only {node.own_steps:g} steps" if is_low and not is_broken and node.own_steps is not None else None,
    )
    return "; ".join(filter(None, remarks))


def remedy_figures(remedy: Remedy) -> str:
    """Spells a remedy's verdict, with where it ran and its figures."""
    where = {Executor.NONE: "", Executor.EMULATOR: " on the emulator", Executor.VIRTUAL: " on a virtual phone"}
    parts = (
        f"{remedy.verdict}{where.get(remedy.executor, ' on a phone')}",
        None if remedy.sqnr_float_db is None else f"{remedy.sqnr_float_db:.1f} dB from float",
        f"{remedy.sqnr_db:.1f} dB from the quantized graph" if remedy.bits and remedy.sqnr_db is not None else None,
        *(f"{name} {spell_figure(figure)}" for name, figure in remedy.figures.items()),
    )
    return ", ".join(filter(None, parts))


def remedy_cost(remedy: Remedy) -> str:
    """Spells a remedy's bits, its program's size, and the ops that it leaves on the CPU."""
    ops = [f"{count} × {op}" if count > 1 else op for op, count in Counter(remedy.cpu_ops).most_common()]
    size = remedy.program_bytes or 0
    spelled = f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
    parts = (
        remedy.bits.summary if remedy.bits else remedy.recipe.precision,
        f"{spelled} in {counted(remedy.partitions or 0, 'partition')}",
        f"on the CPU: {listed(ops)}" if ops else "no op on the CPU",
    )
    return "; ".join(filter(None, parts))
