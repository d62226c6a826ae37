"""Works out the least room that the weights of a program's methods can take, which shows whether it shares them."""

import hashlib
from collections.abc import Iterator
from operator import attrgetter

import torch
from torch.fx import GraphModule

from hexrig_pipeline.case.module_paths import calls_of
from hexrig_pipeline.process.outbox import raw
from hexrig_pipeline.qnn.bit_widths import weight_of, width_of
from hexrig_pipeline.qnn.quantized_models import is_quantizing

HALF_BITS = 16


def weight_bytes(graphs: dict[str, GraphModule]) -> tuple[dict[str, int], int]:
    """Gives the bytes of each method's weights, and of all of them with each counted once."""
    sizes = {name: dict(_weights(graph)) for name, graph in graphs.items()}
    distinct = {digest: size for own in sizes.values() for digest, size in own.items()}
    return {name: sum(own.values()) for name, own in sizes.items()}, sum(distinct.values())


def _weights(graph: GraphModule) -> Iterator[tuple[bytes, int]]:
    for weight in filter(None, map(weight_of, calls_of(graph.graph))):
        source, bits = weight, int(width_of(weight)) if is_quantizing(weight) else HALF_BITS
        while is_quantizing(source):
            source = source.all_input_nodes[0]
        if source.op == "get_attr" and isinstance(tensor := attrgetter(str(source.target))(graph), torch.Tensor):
            yield hashlib.sha256(raw(tensor)).digest(), tensor.numel() * bits // 8
