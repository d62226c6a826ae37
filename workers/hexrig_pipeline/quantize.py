"""Post-training quantization of an exported program, by a recipe."""

from collections.abc import Callable
from typing import Any

import torch
from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from hexrig_pipeline.cases import Sample, copied
from hexrig_pipeline.graphs import Json, op_name
from hexrig_pipeline.targets import chipset

OBSERVERS = {
    "default": None,
    "minmax": pt2e.MinMaxObserver,
    "moving_average": pt2e.MovingAverageMinMaxObserver,
    "histogram": pt2e.HistogramObserver,
}
BLOCK_QUANTIZED_OPS = {"aten.conv2d.default", "aten.linear.default"}


def quantize(
    exported: ExportedProgram,
    calibration: list[Sample],
    recipe: Json,
    soc: str,
    adapt: Callable[[Any], Any] = lambda standard: standard,
) -> GraphModule:
    graph = exported.module()
    first_state = {name: buffer.clone() for name, buffer in graph.named_buffers()}
    prepared = prepare_pt2e(graph, adapt(_quantizer(graph, recipe, soc)))
    state = {name: buffer for name, buffer in prepared.named_buffers() if name in first_state}
    versions = {name: buffer._version for name, buffer in state.items()}
    with torch.no_grad():
        for sample in calibration:
            prepared(*copied(sample))
        # The program must start from the module's first state, not from where calibration left it.
        for name, buffer in state.items():
            if buffer._version != versions[name]:
                buffer.copy_(first_state[name])
    quantized: GraphModule = convert_pt2e(prepared)
    return quantized


def _quantizer(graph: GraphModule, recipe: Json, soc: str) -> Any:
    quantizer = QnnQuantizer(soc_model=chipset(soc))
    quantizer.set_default_quant_config(
        getattr(QuantDtype, f"use_{recipe['precision']}"),
        is_conv_per_channel=recipe["per_channel_conv"],
        is_linear_per_channel=recipe["per_channel_linear"],
        is_embedding_per_channel=recipe["per_channel_embedding"],
        act_observer=OBSERVERS[recipe["observer"]],
        act_symmetric=recipe["symmetric_activations"],
    )
    prefixes = tuple(f"{name}." for name in recipe["float_ops"])
    quantizer.add_discard_ops([op for op in quantizer.get_supported_ops() if f"{op}.".startswith(prefixes)])
    if recipe["precision"] == "16a4w_block":
        quantizer.set_block_size_map(_blocks(graph, recipe["block_size"]))
    return quantizer


def _blocks(graph: GraphModule, block_size: int) -> dict[str, tuple[int, ...]]:
    """A block shape for each weight whose input channels divide into blocks."""
    weights = {
        node.name: node.all_input_nodes[1].meta["val"].shape
        for node in graph.graph.nodes
        if op_name(node) in BLOCK_QUANTIZED_OPS and len(node.all_input_nodes) > 1
    }
    return {name: (1, block_size, *shape[2:]) for name, shape in weights.items() if shape[1] % block_size == 0}
