"""The files that a study leaves for the worker. They mirror types of `hexrig.triage` and `hexrig.study`."""

from typing import Literal, NotRequired, TypedDict

from hexrig_pipeline.messages.tensors import Blob, Quantization, Tensor, TensorType


class Spread(TypedDict):
    """Statistics of a tensor's elements."""

    low: float
    high: float
    mean: float
    std: float


class Value(TensorType, total=False):
    """A node's value. A huge one has no `data`, and one that is not all finite has no `spread`."""

    data: Blob
    spread: Spread


class SourceLine(TypedDict):
    """The line of the user's code that made a node."""

    file: str
    line: int
    code: str


class OutlineNode(TypedDict):
    """A node of the exported graph, with all that is needed to write it into a case file."""

    name: str
    op: str
    kind: Literal["input", "parameter", "buffer", "call", "item", "opaque"]
    is_output: bool
    reads: NotRequired[list[str]]
    args: NotRequired[dict[str, object]]
    keywords: NotRequired[dict[str, object]]
    value: NotRequired[Value]
    encoding: NotRequired[Quantization | None]
    source: NotRequired[SourceLine | None]
    module: NotRequired[str | None]


class Outline(TypedDict):
    """The exported graph's nodes, in topological order."""

    nodes: list[OutlineNode]


class Distance(TypedDict):
    """The root mean squares of a signal and of its error."""

    signal: float
    noise: float


class Clipping(TypedDict):
    """The two ranges of a value that left its calibrated one, each as its two ends, and the RMS of what was cut off."""

    calibrated: list[float]
    seen: list[float]
    noise: float


class NodeError(TypedDict, total=False):
    """How far a node's value is off, on the HTP and by quantizing: each in all, and by this node alone."""

    partition: int
    on_cpu: bool
    total: Distance
    own: Distance
    quantizer: Distance
    loss: Distance
    rounding: Distance
    cost: Distance
    clipping: Clipping
    folded: list[str]
    misfolded: str


class NodeErrors(TypedDict):
    """Each node's errors, by its name in the exported graph, and the samples in which they were measured."""

    nodes: dict[str, NodeError]
    sample: int
    quantizer_sample: int
    is_of_twin: bool


class DumpProgram(TypedDict):
    """A program that dumps its tensors, with its samples and the legend for its dump."""

    program: Blob
    samples: list[list[Tensor]]
    outputs: list[TensorType]
    intermediate_bytes: int
    legend: Blob


class OnnxFacts(TypedDict):
    """A case as an ONNX model, with the QNN provider's options and what it made of the model."""

    model: Blob
    options: dict[str, str]
    qnn_ops: NotRequired[list[str]]
    avoids_quantizing: NotRequired[bool]
