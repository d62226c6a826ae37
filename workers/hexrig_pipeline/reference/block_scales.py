"""Makes the reference for block quantization, whose scales are rounded as QNN's are.

QNN's format holds a block's scale as a 4-bit multiple of its channel's, and PyTorch's graph as a float.
That rounding costs about 35 dB a layer, and is the quantization's loss, not the backend's error.
"""

from operator import attrgetter

import torch
from torch.fx import GraphModule

from hexrig_pipeline.case.graphs import op_name
from hexrig_pipeline.reference.interpreting import sharing_weights

SCALE_STEPS = 16


def with_rounded_block_scales(quantized: GraphModule) -> GraphModule:
    """Copies a quantized graph, with each block's scale rounded to what QNN can store."""
    reference = sharing_weights(quantized)
    for node in reference.graph.nodes:
        if node.op == "call_function" and "dequantize_affine" in op_name(node):
            scale_node = node.all_input_nodes[1]
            name = f"{node.name}_rounded_scale"
            reference.register_buffer(name, _rounded(attrgetter(scale_node.target)(reference)))
            with reference.graph.inserting_before(node):
                node.replace_input_with(scale_node, reference.graph.get_attr(name))
    reference.recompile()
    return reference


def _rounded(scales: torch.Tensor) -> torch.Tensor:
    by_channel = scales.reshape(scales.shape[0], -1)
    step = by_channel.amax(dim=1, keepdim=True) / SCALE_STEPS
    return ((by_channel / step).round().clamp(1, SCALE_STEPS) * step).reshape(scales.shape)
