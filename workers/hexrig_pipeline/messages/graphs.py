"""A PyTorch graph as plain data. It mirrors `hexrig.graph`."""

from typing import Any, NotRequired, TypedDict

from hexrig_pipeline.messages.tensors import Quantization


class GraphNode(TypedDict):
    """One node. Only a call has `args`, and only a delegated call has a `partition`."""

    name: str
    op: str
    inputs: list[str]
    args: NotRequired[dict[str, Any]]
    shape: NotRequired[list[int] | None]
    dtype: NotRequired[str]
    quantization: Quantization | None
    input_quantization: Quantization | None
    partition: NotRequired[int]


class Graph(TypedDict):
    """A graph's nodes, in topological order."""

    nodes: list[GraphNode]
