"""Words a mismatch of numbers, and names what it is a fault of: an op, a few ops, an input, clipping or the model."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hexrig.graph import Graph, Node
from hexrig.judging.accuracy.metrics import decibels
from hexrig.observation import Clipping, CompileObservation
from hexrig.result import Accuracy, Blame, Diagnostic, OutputAccuracy

SQNR_BAND_DB = 10
MAX_NAMED_OPS = 3
# A tensor that is read in the wrong dtype or order gives noise, not a small error.
NOISE_DB = 20.0
CHANNELS_LAST = ((0, 2, 3, 1), (0, 2, 3, 4, 1))
# These compute nothing, so they are no suspects.
IDLE_OPS = ("getitem", "aten.alias.", "aten.detach", "aten.lift_fresh", "aten.contiguous.", "aten.sym_", "quantized_")


class Wording(NamedTuple):
    """A mismatch's summary, and its cause for the signature, as it is now and as release 0.1.0 had it."""

    summary: str
    cause: str
    former_cause: str | None = None


class _Subject(NamedTuple):
    key: str
    opening: str
    remark: str = ""


@dataclass(frozen=True)
class WrongNumbers:
    """What is known of a cell that has at least one wrong output."""

    accuracy: Accuracy
    compiled: CompileObservation
    exported: Graph | None
    lowered: Graph | None
    case: str

    @property
    def outputs(self) -> list[OutputAccuracy]:
        """Gives the outputs that fail a check."""
        return [output for output in self.accuracy.outputs if output.failed_checks]

    def wording(self) -> Wording:
        """Tells of the worst output, with the figure that the tables show."""
        output = min(self.outputs, key=lambda each: (each.main_check == "sqnr_float", _figure_or_inf(each)))
        subject, quoted = self._subject(output), self.accuracy.quoted_db
        sentences = [f"{subject.opening}: {output.explanation}"]
        if quoted is not None and decibels(quoted) not in sentences[0]:
            sentences.append(f"The lowest SQNR is {decibels(quoted)}")
        if len(self.compiled.samples) > 1:
            sentences.append(f"It fails in {output.failed_samples:,} of {len(self.compiled.samples):,} samples")
        first = self.outputs[0]
        former_db = first.sqnr_float_db if first.failed_checks[0] == "sqnr_float" else first.sqnr_db
        return Wording(
            ". ".join(filter(None, [*sentences, subject.remark])),
            _cause(subject.key, output.name, output.main_check, None if _figure(output) is None else quoted),
            _cause(first.op, first.name, first.failed_checks[0], former_db),
        )

    def _subject(self, output: OutputAccuracy) -> _Subject:
        plain = f"{output.name} is wrong"
        if output.main_check == "sqnr_float" and (clipping := self.compiled.clipping):
            return _Subject("clipped", plain, f"{_clipped(clipping)}. {_remedy(clipping)}")
        if (_figure(output) or 0) < NOISE_DB and (unusual := self._unusual_input()):
            return _Subject(unusual[0], plain, unusual[1])
        ops = _ops_behind(output.op, self.exported) if self.exported else []
        if len(ops) > MAX_NAMED_OPS:
            return _Subject(f"model({self.case})", f"The model's {plain}")
        ops = ops or [output.op]
        return _Subject("+".join(ops), f"{output.name} ({', '.join(ops)}) is wrong")

    def _unusual_input(self) -> tuple[str, str] | None:
        """Finds an input that the HTP is given in a dtype or a layout that it misreads."""
        if self.lowered is None:
            return None
        nodes = [node for node in self.lowered.nodes if node.op == "input"]
        for node, tensor in zip(nodes, self.compiled.samples[0].inputs, strict=False):
            if all(user.partition is None for user in self.lowered.users[node.name]):
                continue
            if tensor.dtype == "float64":
                return "float64_input", f"The input {node.name} is float64, which the HTP misreads; give it float32"
            if tensor.dim_order:
                layout = "channels-last" if tensor.dim_order in CHANNELS_LAST else "not row-major"
                return "input_layout", f"The input {node.name} is {layout}, which the HTP misreads; make it contiguous"
        return None


def clipping_warning(clipping: Clipping) -> Diagnostic:
    """Gives the warning for a sample that the quantizer clips."""
    return Diagnostic(
        kind="clipped",
        blame=Blame.PROGRAM,
        severity="warning",
        node=clipping.node,
        message=_clipped(clipping),
        values={"seen": _span(clipping.seen), "calibrated": _span(clipping.calibrated)},
        advice=f"{_remedy(clipping)}.",
        signature="clipped",
    )


def _clipped(clipping: Clipping) -> str:
    ranges = f"spans {_span(clipping.seen)}, but is calibrated for {_span(clipping.calibrated)}"
    return f"The quantizer clips sample {clipping.sample}: {clipping.node} {ranges}"


def _remedy(clipping: Clipping) -> str:
    if clipping.is_calibration_sample:
        return "The option observer=minmax keeps the whole range"
    return "Calibrate on samples like it, with the option observer=minmax"


def _span(ends: tuple[float, float]) -> str:
    return f"{ends[0]:.3g} to {ends[1]:.3g}"


def _figure(output: OutputAccuracy) -> float | None:
    return output.sqnr_float_db if output.main_check == "sqnr_float" else output.sqnr_db


def _figure_or_inf(output: OutputAccuracy) -> float:
    return math.inf if (figure := _figure(output)) is None else figure


def _ops_behind(last_op: str, graph: Graph) -> list[str]:
    """Lists, in the graph's order, the different ops on which the outputs that end in `last_op` depend."""
    ends = [graph.by_name[name] for node in graph.nodes if node.op == "output" for name in node.inputs]
    behind = {node.name for node in ends if _producer(node, graph).op == last_op} or {node.name for node in ends}
    for node in reversed(graph.nodes):
        if node.name in behind:
            behind.update(node.inputs)
    return list(dict.fromkeys(node.op for node in graph.nodes if node.name in behind and computes(node)))


def _producer(node: Node, graph: Graph) -> Node:
    return graph.by_name[node.inputs[0]] if node.op == "getitem" else node


def computes(node: Node) -> bool:
    """Tells whether a node is an op that does any work, and so could be at fault."""
    is_idle_dropout = "dropout" in node.op and node.args.get("train") is False
    return node.op not in ("input", "constant") and not node.op.startswith(IDLE_OPS) and not is_idle_dropout


def _cause(subject: str, output: str, check: str | None, sqnr_db: float | None) -> str:
    cause = f"{subject}:{output}:{check}"
    if sqnr_db is None:
        return cause
    low = int(sqnr_db // SQNR_BAND_DB) * SQNR_BAND_DB
    return f"{cause}:<{SQNR_BAND_DB}dB" if low < SQNR_BAND_DB else f"{cause}:{low}-{low + SQNR_BAND_DB}dB"
