"""Finds the nodes whose quantizing costs a model's outputs most, and says why each loses so much."""

from dataclasses import dataclass

from hexrig.findings import Clipped, Fault
from hexrig.judging.accuracy import Thresholds
from hexrig.triage.location.htp_faults import MIN_MASK
from hexrig.triage.location.measurements import Distance, NodeError, NodeErrors
from hexrig.triage.outline import Outline
from hexrig.triage.wording import MAX_LISTED, both_ranges, in_sample, span, with_folded

# A node is at fault if it alone makes a quarter of the noise that the outputs may have.
AT_FAULT_WITHIN_DB = 6.0


def is_clipped(error: NodeError) -> bool:
    """Tells whether most of a node's loss comes from values beyond its calibrated range."""
    return bool(error.clipping and error.loss and _is_most_of(error.clipping.noise, error.loss))


def _is_most_of(noise: float, loss: Distance) -> bool:
    return noise**2 >= loss.noise**2 / 2


@dataclass(frozen=True)
class QuantizerFaults:
    """Reads what quantizing each node costs."""

    outline: Outline
    errors: NodeErrors
    limits: Thresholds

    def faults(self) -> list[Fault]:
        """Lists the nodes at fault, the costliest first. Where many small losses add up, it has only the costliest."""
        shown = (node.name for node in self.outline.nodes if node.value and node.kind not in ("parameter", "buffer"))
        measured = ((name, self.errors.nodes.get(name, NodeError()).cost) for name in shown)
        costs = {name: cost.db for name, cost in measured if cost and cost.noise and cost.db is not None}
        ranked = sorted(costs, key=costs.__getitem__)
        return [self._fault(name, costs[name]) for name in [n for n in ranked if self._is_much(costs[n])] or ranked[:1]]

    def summary(self, faults: list[Fault]) -> str:
        """Says where the quantizer loses."""
        if not faults:
            return "The quantizer's loss could not be traced to a node."
        sentences = [fault.summary for fault in faults[:MAX_LISTED]]
        if not self._is_much(faults[0].sqnr_db):
            sentences.insert(0, "The quantizer's small losses add up, and this is the largest.")
        if rest := faults[MAX_LISTED:]:
            sentences.append(f"It also loses much at {', '.join(fault.node for fault in rest[: MAX_LISTED * 3])}")
            sentences[-1] += f" and {more} more." if (more := len(rest) - MAX_LISTED * 3) > 0 else "."
        return " ".join(sentences)

    def _is_much(self, cost_db: float) -> bool:
        return cost_db < self.limits.min_sqnr_float_db + AT_FAULT_WITHIN_DB

    def _fault(self, name: str, cost_db: float) -> Fault:
        error = self.errors.nodes[name]
        named, sample = with_folded(self.outline.place(name), error.folded), in_sample(self.errors.quantizer_sample)
        cost = f"the output {cost_db:g} dB from float"
        if clipping := error.clipping if is_clipped(error) else None:
            ranges = both_ranges(Clipped(calibrated=clipping.calibrated, seen=clipping.seen))
            text = f"{named} is clipped{sample}: {ranges}. That alone leaves {cost}."
        else:
            text = f"Quantizing only {named} leaves {cost}{sample}{self._reason(name, error)}."
        kind = "clipped" if clipping else "quantizer"
        suspects = (*self._rewritten_before(name), *error.folded, *filter(None, [error.misfolded]), name)
        return Fault(kind=kind, node=name, sqnr_db=cost_db, summary=text, suspects=suspects)

    def _rewritten_before(self, name: str) -> list[str]:
        return self.errors.unmeasured_before(self.outline, name, lambda _: True)

    def _reason(self, name: str, error: NodeError) -> str:
        if error.misfolded:
            return f": the quantizer folds {error.misfolded} into it, although other nodes read it too"
        stored = self.outline.by_name[(name, *error.folded)[-1]]
        if not (stored.encoding and stored.value and error.rounding and error.loss):
            return ""
        if not _is_most_of(error.rounding.noise, error.loss):
            before = ", ".join(self._rewritten_before(name))
            return ": the loss is in its weights or inside the op" + (f", or in {before} before it" if before else "")
        step, zero, spread = stored.encoding.scale, stored.encoding.zero_point, stored.value.spread
        ends = span(((stored.encoding.quant_min - zero) * step, (stored.encoding.quant_max - zero) * step))
        has_mask = spread is None or max(-spread.low, spread.high) >= MIN_MASK
        return f": {'a mask stretches its range to' if has_mask else 'its range is'} {ends}, in steps of {step:.3g}"
