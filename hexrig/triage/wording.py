"""Spells nodes and ranges for a triage's sentences and tables."""

from collections.abc import Sequence

from hexrig.findings import Clipped, Location, NodeAccuracy, Place
from hexrig.observation import Executor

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
