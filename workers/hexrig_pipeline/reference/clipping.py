"""Finds out whether the quantizer spoils a sample by clipping it, by running the graph again without the clipping."""

from collections.abc import Container
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Interpreter, Node

from hexrig_pipeline.case.cases import Case
from hexrig_pipeline.case.graphs import arguments
from hexrig_pipeline.messages.observations import Clipping
from hexrig_pipeline.reference.distance import sqnr_db
from hexrig_pipeline.reference.interpreting import fresh_copy, tensor_outputs
from hexrig_pipeline.reference.output_origins import REQUANTIZES, short_name

# Looking takes several runs, and a sample that is nearer to float than this needs no explanation.
POOR_DB = 30.0
# A loss this near to the whole loss is at least half of its power.
NEAR_DB = 3.0
MAX_SUSPECTS = 4


class _Excess(NamedTuple):
    local_db: float
    seen: list[float]
    calibrated: list[float]


class _Unclipped(Interpreter):
    """Runs a quantized graph whose values are rounded to their steps, but clipped only at the named quantize nodes."""

    def __init__(self, graph: GraphModule, clipping: Container[str]) -> None:
        super().__init__(fresh_copy(graph))
        self._clipping = clipping
        self.excesses: dict[str, _Excess] = {}

    def run_node(self, n: Node) -> Any:
        kind = short_name(n)
        if kind not in REQUANTIZES or len(n.all_input_nodes) > 1:
            return super().run_node(n)
        value, named = self.env[n.all_input_nodes[0]], arguments(n)
        scale, zero = named["scale"], named["zero_point"]
        if kind == "dequantize_per_tensor":
            return ((value.double() - zero) * scale).to(named.get("out_dtype") or torch.float32)
        steps = (value.double() / scale).round() + zero
        clipped = steps.clamp(named["quant_min"], named["quant_max"])
        if value.isfinite().all() and not torch.equal(steps, clipped):
            calibrated = [(named[end] - zero) * scale for end in ("quant_min", "quant_max")]
            seen = [float(end) for end in value.aminmax()]
            self.excesses[n.name] = _Excess(sqnr_db(steps - zero, clipped - zero), seen, calibrated)
        return clipped if n.name in self._clipping else steps


def find_clipping(case: Case, graph: GraphModule, number: int, position: int, loss_db: float) -> Clipping | None:
    """Names the value whose clipping explains why one output of one sample is only `loss_db` from float, if any."""
    if loss_db >= POOR_DB:
        return None
    sample, nodes = case.samples[number], {node.name: node for node in graph.graph.nodes}
    free = _Unclipped(graph, ())
    try:
        unclipped = tensor_outputs(free, sample)[position]
    except (RuntimeError, IndexError, AssertionError):
        # A graph may use its quantized integers as they are.
        return None

    def cost_db(clipping: Container[str]) -> float:
        return sqnr_db(unclipped, tensor_outputs(_Unclipped(graph, clipping), sample)[position])

    if not free.excesses or cost_db(nodes) > loss_db + NEAR_DB:
        return None
    suspects = sorted(free.excesses, key=lambda name: free.excesses[name].local_db)[:MAX_SUSPECTS]
    costs = {name: cost_db({name}) for name in free.excesses if name in suspects}
    # A value that is too large stays so for several ops, and the first of them is where it came in.
    name = next(name for name, cost in costs.items() if cost <= min(costs.values()) + NEAR_DB)
    return {
        "sample": number,
        "node": nodes[name].all_input_nodes[0].name,
        "seen": free.excesses[name].seen,
        "calibrated": free.excesses[name].calibrated,
        "is_calibration_sample": any(all(map(torch.equal, sample, other)) for other in case.calibration),
    }
