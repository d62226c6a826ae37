"""What a study measures of each node, from which a triage locates the faults."""

from collections.abc import Callable
from functools import cached_property
from math import log10

from hexrig.record import Record
from hexrig.result import EXACT_DB
from hexrig.triage.outline import Outline

MAX_SUSPECTS = 8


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


class Clipping(Record):
    """How a value left its calibrated range."""

    calibrated: tuple[float, float]
    seen: tuple[float, float]
    noise: float
    """The root mean square of what was cut off."""


class NodeError(Record):
    """One node's errors, on the HTP and from quantizing."""

    partition: int | None = None
    on_cpu: bool = False
    """Whether `total` and `own` are those of a CPU kernel. Only a study of a phone's result measures these."""
    total: Distance | None = None
    """The HTP against the reference graph."""
    own: Distance | None = None
    """The HTP against PyTorch on the HTP's own inputs."""
    quantizer: Distance | None = None
    """The quantized graph against the float one."""
    loss: Distance | None = None
    """The quantized graph against the float op on the same inputs."""
    rounding: Distance | None = None
    """The part of the loss that comes from storing the node's value. The rest comes from its weights or inner steps."""
    cost: Distance | None = None
    """The float model's worst output, with this node's loss and no other."""
    clipping: Clipping | None = None
    folded: tuple[str, ...] = ()
    """The later nodes that were folded into it. Its figures are those of the last one's value."""
    misfolded: str | None = None
    """A batch norm that the quantizer folded into it, although other nodes need its value as it was."""


class NodeErrors(Record):
    """The errors of a graph's nodes, by their names."""

    nodes: dict[str, NodeError]
    sample: int = 0
    quantizer_sample: int = 0
    is_of_twin: bool = False
    """Whether the HTP's tensors are those of a float32 copy, since the model has half or bfloat16 ones."""

    @cached_property
    def hosts(self) -> dict[str, str]:
        """Gives, for each folded node, the node that it was folded into."""
        return {name: host for host, error in self.nodes.items() for name in error.folded}

    def step(self, outline: Outline, name: str) -> float | None:
        """Gives the quantization step of the value that a node's figures are about, if it is quantized."""
        folded = self.nodes[name].folded if name in self.nodes else ()
        encoding = outline.by_name[(name, *folded)[-1]].encoding
        return encoding.scale if encoding else None

    def steps(self, outline: Outline, name: str, distance: Distance | None) -> float | None:
        """Gives one of a node's errors in its quantization steps."""
        step = self.step(outline, name)
        return round(distance.noise / step, 2) if distance and step else None

    def unmeasured_before(self, outline: Outline, name: str, is_measured: Callable[[NodeError], object]) -> list[str]:
        """Lists the ops without a figure whose error would first show in this node, such as those merged into it."""
        found: set[str] = set()
        waiting = list(outline.maker(name).reads)
        while waiting and len(found) < MAX_SUSPECTS:
            node = outline.by_name[waiting.pop(0)]
            error = self.nodes.get(self.hosts.get(node.name, node.name))
            if node.kind in ("call", "item") and not (error and is_measured(error)) and node.name not in found:
                found.add(node.name)
                waiting += node.reads
        return [name for name in outline.calls if name in found]
