"""Finds the nodes that the HTP gets wrong by themselves, and the place where small errors grow too large."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from hexrig.findings import Fault
from hexrig.judging.accuracy import Thresholds
from hexrig.judging.accuracy.sample import FP16_MAX
from hexrig.judging.wrong_numbers import NOISE_DB
from hexrig.result import EXACT_DB
from hexrig.triage.location.measurements import Distance, NodeErrors
from hexrig.triage.outline import Outline, OutlineNode
from hexrig.triage.wording import described, in_sample, listed, with_folded

# Near-ties go either way, so integers are wrong only where they are far off.
MIN_INTEGER_DB = 10.0
# A node that is only a little under the threshold does not explain a far worse one.
EXPLAINS_WITHIN_DB = 10.0
# Where SQNR falls by this much at one node, errors have not merely added up.
STEEP_FALL_DB = 10.0
# A value this large is a mask's, and is meant to saturate.
MIN_MASK = 1e9

Figure = Literal["own", "total"]


@dataclass(frozen=True)
class HtpFaults:
    """Reads the HTP's figures of a graph's nodes."""

    outline: Outline
    errors: NodeErrors
    limits: Thresholds

    @property
    def has_figures(self) -> bool:
        """Tells whether any of the HTP's tensors could be read."""
        return bool(self._distances("own"))

    def broken(self) -> list[Fault]:
        """Lists the nodes that are wrong by themselves, or the inputs that they misread.

        It starts with the first that is near the worst.
        """
        bad = self._bad("own")
        bar_db = max(min(bad.values(), default=0), 0) + EXPLAINS_WITHIN_DB
        faults: dict[str, Fault] = {}
        for name in sorted(bad, key=lambda name: bad[name] > bar_db):
            fault = self._misread_input(name, bad[name]) or self._broken(name)
            faults.setdefault(fault.node, fault)
        return list(faults.values())

    def summary(self, broken: list[Fault], is_alone: bool) -> str:
        """Says what is broken. `is_alone` says that no fault of the quantizer stands beside it."""
        sentences = [fault.summary for fault in broken if fault.kind == "input"]
        if nodes := [fault for fault in broken if fault.kind == "own"]:
            sentences.append(self._summary_of_nodes(nodes, is_alone and not sentences))
        return " ".join(sentences)

    def _summary_of_nodes(self, broken: list[Fault], is_alone: bool) -> str:
        lead, *others = broken
        is_first = is_alone and lead.node == next(iter(self._bad("own")))
        doer = "The run" if self.errors.nodes[lead.node].on_cpu else "The HTP"
        text = f"{'The first bad node is' if is_first else f'{doer} is wrong at'} {self._named(lead.node)}: "
        text += f"{self._own_figure(lead.node)} on the same inputs{in_sample(self.errors.sample)}."
        if unread := self._unread_before(lead.node):
            names = ", ".join(described(self.outline.place(name)) for name in unread)
            text += f" It reads {names}, which the HTP gives no tensor for."
        if others:
            rest = [f"{self._named(each.node)}, {self._own_figure(each.node)}" for each in others]
            text += f" Also wrong on the same inputs: {listed(rest)}."
        return text

    def drift(self) -> Fault | None:
        """Finds where SQNR goes under the limit with no broken node before: its steepest fall, or else the first."""
        after_broken = set(self._bad("own"))
        for node in self.outline.nodes:
            if not after_broken.isdisjoint(node.reads):
                after_broken.add(node.name)
        if not (bad := {name: db for name, db in self._bad("total").items() if name not in after_broken}):
            return None
        name = max(bad, key=lambda each: self._inherited_db[each] - bad[each])
        if is_gradual := self._inherited_db[name] - bad[name] < STEEP_FALL_DB:
            name = next(iter(bad))
        elif overflow := self._overflow_before(name, bad[name]):
            return overflow
        before, own = self._inherited_db[name], self._distances("own")[name]
        if is_gradual:
            text = f"The HTP's errors add up, to {bad[name]:g} dB at {self._named(name)}."
        else:
            start = "" if before == EXACT_DB else f" from {before:g}"
            text = f"On the HTP, SQNR falls{start} to {bad[name]:g} dB at {self._named(name)}."
        text += f" On the same inputs that node is {self._own_figure(name)}"
        if _db(own) < self.limits.min_sqnr_db:
            text += f", {self._why_excused(name, own)}."
        else:
            text += "." if is_gradual else ", so it magnifies the small errors of its inputs."
        return Fault(kind="accumulated", node=name, sqnr_db=bad[name], summary=text, suspects=(name,))

    def excuse(self) -> str | None:
        """Says why the lowest figure that is under the limit is no fault, if there is such a figure."""
        drift = self.drift()
        figure: Figure = "own" if drift or self._under_limit("own") else "total"
        low = self._under_limit(figure)
        name = min(low, key=lambda each: _db(low[each]), default=None)
        if name is None or (drift and drift.node == name):
            return None
        where = f"By itself the HTP is lowest at {self._named(name)}: {self._own_figure(name)}"
        if figure == "total":
            where = f"The HTP is lowest at {self._named(name)}: {_db(low[name]):g} dB from the reference"
        return f"{where}, {self._why_excused(name, low[name])}."

    def _misread_input(self, name: str, db: float) -> Fault | None:
        """Finds an input of a broken node in a dtype or a layout that the HTP takes for another."""
        for node in self._sources(name) if db < NOISE_DB else ():
            if node.kind == "input" and node.value and (node.value.dtype == "float64" or node.value.dim_order):
                trait = "float64" if node.value.dtype == "float64" else "not row-major"
                text = f"The input {node.name} is {trait}, which the HTP misreads: "
                text += f"its reader {self._named(name)} is {self._own_figure(name)}."
                return Fault(kind="input", node=node.name, sqnr_db=db, summary=text, suspects=(name, node.name))
        return None

    def _overflow_before(self, name: str, db: float) -> Fault | None:
        """Finds an input of a node that is beyond fp16's range. The HTP saturates it, which its own figure excuses."""
        for node in self._sources(name):
            is_float = not node.encoding and not self._is_integer(node.name)
            spread = node.value.spread if node.value and is_float else None
            if spread and FP16_MAX < (peak := max(-spread.low, spread.high)) < MIN_MASK:
                text = f"{described(self.outline.place(node.name))} overflows fp16: it reaches {peak:.3g}, "
                text += f"beyond {FP16_MAX:g}. So SQNR on the HTP falls to {db:g} dB at {name}."
                return Fault(kind="overflow", node=node.name, sqnr_db=db, summary=text, suspects=(name, node.name))
        return None

    def _sources(self, name: str) -> list[OutlineNode]:
        """Lists the inputs and ops that a node reads, also through those that could not be read."""
        by_name, readers = self.outline.by_name, [*self._unread_before(name), self.outline.maker(name).name]
        sources = (by_name[each] for reader in readers for each in by_name[reader].reads)
        return [node for node in sources if node.kind not in ("parameter", "buffer")]

    def _distances(self, figure: Figure) -> dict[str, Distance]:
        measured = ((node, self.errors.nodes.get(node.name)) for node in self.outline.nodes if node.value)
        return {node.name: found for node, error in measured if (found := getattr(error, figure, None))}

    def _under_limit(self, figure: Figure) -> dict[str, Distance]:
        return {name: each for name, each in self._distances(figure).items() if _db(each) < self.limits.min_sqnr_db}

    def _bad(self, figure: Figure) -> dict[str, float]:
        """Gives the SQNR of each node that is under its limit and off by more than rounding, in the graph's order."""
        bad = {}
        for name, distance in self._under_limit(figure).items():
            is_rounding = (
                distance.noise <= (self.errors.step(self.outline, name) or 0) * self.limits.max_rms_steps * 1.001
            )
            if not is_rounding and not (self._is_integer(name) and _db(distance) >= MIN_INTEGER_DB):
                bad[name] = _db(distance)
        return bad

    @cached_property
    def _inherited_db(self) -> dict[str, float]:
        """Gives the lowest SQNR among each node's inputs, looking through those that could not be read."""
        totals, inherited = self._distances("total"), dict[str, float]()
        for node in self.outline.nodes:
            inputs = (_db(totals[name]) if name in totals else inherited[name] for name in node.reads)
            inherited[node.name] = min(inputs, default=EXACT_DB)
        return inherited

    def _is_integer(self, name: str) -> bool:
        value = self.outline.by_name[name].value
        return value is not None and "float" not in value.dtype

    def _why_excused(self, name: str, distance: Distance) -> str:
        steps = self.errors.steps(self.outline, name, distance)
        if steps is None:
            return "but its integers may differ at near-ties"
        return f"but that is an error of only {steps:g} quantization steps, as its values are small for its range"

    def _broken(self, name: str) -> Fault:
        text = f"{self._named(name)} is {self._own_figure(name)} on the same inputs{in_sample(self.errors.sample)}."
        error = self.errors.nodes[name]
        assert error.own
        suspects = (*self._unread_before(name), *error.folded, name)
        return Fault(kind="own", node=name, sqnr_db=_db(error.own), summary=text, suspects=suspects)

    def _named(self, name: str) -> str:
        error = self.errors.nodes[name]
        return with_folded(self.outline.place(name), error.folded) + (" on the CPU" if error.on_cpu else "")

    def _own_figure(self, name: str) -> str:
        own = self.errors.nodes[name].own
        assert own
        return f"off by {own.noise:.2g} from PyTorch's zeros" if own.db is None else f"{own.db:g} dB from PyTorch"

    def _unread_before(self, name: str) -> list[str]:
        return self.errors.unmeasured_before(self.outline, name, lambda error: error.own)


def _db(distance: Distance) -> float:
    """Gives the SQNR. Without a signal, any noise is all that there is."""
    return distance.db or 0.0
