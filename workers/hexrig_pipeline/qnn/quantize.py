"""Quantizes an exported program after training, as a recipe says."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

from hexrig_pipeline.case.cases import Sample, copied
from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.case.module_paths import RuleError
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.module_precisions import apply_rules
from hexrig_pipeline.qnn.targets import chipset

OBSERVERS = {
    "default": None,
    "minmax": pt2e.MinMaxObserver,
    "moving_average": pt2e.MovingAverageMinMaxObserver,
    "histogram": pt2e.HistogramObserver,
}
BLOCK_QUANTIZED_OPS = {"aten.conv2d.default", "aten.linear.default"}


def quantize(
    exported: ExportedProgram,
    calibration: Sequence[Sample],
    recipe: Recipe,
    soc: str,
    adapt: Callable[[Any], Any] = lambda standard: standard,
    note: Callable[[str], None] = lambda _: None,
    folds_weights: bool = True,
) -> GraphModule:
    """Calibrates and converts the program.

    `adapt` is given the recipe's quantizer, and gives the one to use. `note` is told of each adjustment. Without
    `folds_weights`, the weights stay floats that the graph quantizes as it runs.
    """
    prepared = Prepared(exported, recipe, soc, adapt, note)
    with torch.no_grad():
        for sample in calibration:
            prepared.graph(*copied(sample))
    return prepared.converted(folds_weights)


class Prepared:
    """A program with observers in it. Running its `graph` calibrates it."""

    def __init__(
        self,
        exported: ExportedProgram,
        recipe: Recipe,
        soc: str,
        adapt: Callable[[Any], Any],
        note: Callable[[str], None],
    ) -> None:
        graph = exported.module()
        self._note = note
        self._first_state = {name: buffer.clone() for name, buffer in graph.named_buffers()}
        standard = _quantizer(graph, recipe, soc, note)
        quantizer = adapt(standard)
        if recipe["module_precisions"] and quantizer is not standard:
            raise RuleError("module_precisions needs the recipe's quantizer, but the case's quantizer() gives another")
        self.graph: GraphModule = (prepare_qat_pt2e if is_for_training(quantizer) else prepare_pt2e)(graph, quantizer)
        self._buffers = {name: buffer for name, buffer in self.graph.named_buffers() if name in self._first_state}
        self.watch_buffers()

    def watch_buffers(self) -> None:
        """Takes the buffers as they are now for unchanged. Preparing another method writes to those that they share."""
        self._versions = {name: buffer._version for name, buffer in self._buffers.items()}

    def converted(self, folds_weights: bool = True) -> GraphModule:
        """Gives the quantized graph, with the ranges that the observers have seen."""
        updated = [name for name, buffer in self._buffers.items() if buffer._version != self._versions[name]]
        if updated:
            self._note(
                "Calibrating changed the buffers that the module updates, so hexrig put their first values back."
            )

        def restore_state() -> None:
            for name in updated:
                self._buffers[name].detach().copy_(self._first_state[name])

        # The program must start from the module's first state. Calibration moves it on, and so does the
        # folding of constants in convert_pt2e, which runs an update that depends on no input.
        restore_state()
        quantized: GraphModule = convert_pt2e(self.graph, fold_quantize=folds_weights)
        restore_state()
        return quantized


def is_for_training(quantizer: Any) -> bool:
    """Tells whether a quantizer is set up for quantization-aware training, which prepares a graph in its own way."""
    return bool(getattr(getattr(quantizer, "default_quant_config", None), "is_qat", False))


def _quantizer(graph: GraphModule, recipe: Recipe, soc: str, note: Callable[[str], None]) -> Any:
    quantizer = backend.QnnQuantizer(soc_model=chipset(soc))
    config = {
        "quant_dtype": _dtype(recipe["precision"]),
        "is_conv_per_channel": recipe["per_channel_conv"],
        "is_linear_per_channel": recipe["per_channel_linear"],
        "is_embedding_per_channel": recipe["per_channel_embedding"],
        "act_observer": OBSERVERS[recipe["observer"]],
        "act_symmetric": recipe["symmetric_activations"],
    }
    quantizer.set_default_quant_config(**config)
    # An ExecuTorch without this switch converts quantized layers while it lowers.
    if recipe["linear_to_conv2d"] and hasattr(quantizer, "set_convert_linear_to_conv2d"):
        quantizer.set_convert_linear_to_conv2d(True)
        if recipe["precision"] == "16a4w_block":
            # Blocks go by the names of nodes, so the convolutions must be there already.
            backend.passes.ConvertLinearToConv2d()(graph)
    prefixes = tuple(f"{name}." for name in recipe["float_ops"])
    quantizer.add_discard_ops([op for op in quantizer.get_supported_ops() if f"{op}.".startswith(prefixes)])
    # The quantizer gives an op its scales by channel before it looks whether that op is discarded.
    quantizer.add_discard_nodes([node.name for node in graph.graph.nodes if f"{op_name(node)}.".startswith(prefixes)])
    if recipe["precision"] == "16a4w_block":
        blocks = _blocks(graph, recipe["block_size"], note)
        quantizer.set_block_size_map(blocks)
        # The quantizer writes a node's block shape into its config, so each shape needs a config of its own.
        quantizer.set_submodule_qconfig_list(
            [
                (lambda node, shape=shape: blocks.get(node.name) == shape, backend.ModuleQConfig(**config))
                for shape in set(blocks.values())
            ]
        )
    if rules := recipe["module_precisions"]:
        apply_rules(
            quantizer, rules, lambda precision: backend.ModuleQConfig(**config | {"quant_dtype": _dtype(precision)})
        )
    return quantizer


def _dtype(precision: str) -> Any:
    return getattr(backend.QuantDtype, f"use_{precision}")


def _blocks(graph: GraphModule, block_size: int, note: Callable[[str], None]) -> dict[str, tuple[int, ...]]:
    """Gives a block shape for each weight whose input channels divide into blocks.

    Only for linear layers and 1×1 convolutions, as upstream: with a larger kernel the HTP gives noise.
    """
    weights = {
        node.name: node.all_input_nodes[1].meta["val"].shape
        for node in graph.graph.nodes
        if op_name(node) in BLOCK_QUANTIZED_OPS and len(node.all_input_nodes) > 1
    }
    blocks = {
        name: (1, block_size, *shape[2:])
        for name, shape in weights.items()
        if shape[1] % block_size == 0 and set(shape[2:]) <= {1}
    }
    if others := len(weights) - len(blocks):
        note(
            f"hexrig gave no blocks to {others} of the {len(weights)} linear layers and convolutions: it gives them"
            f" only where the kernel is 1×1 and the input channels divide by {block_size}."
        )
    return blocks
