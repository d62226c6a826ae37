"""The observations that a batch reports. They mirror `hexrig.observation`."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from hexrig_pipeline.messages.scripts import Script
from hexrig_pipeline.messages.tensors import Blob, Quantization, Tensor, TensorType

Stage: TypeAlias = Literal["setup", "case", "export", "quantize", "lower", "execute"]
Cause: TypeAlias = Literal["exception", "signal", "exit", "timeout", "memory", "limit", "lab"]
Kept: TypeAlias = Literal[
    "layout", "dynamic_shapes", "quantization", "quantized_io", "half", "sdk_at_load", "two_answers", "options"
]
WatchedFact: TypeAlias = Literal["graph", "refusals", "builders", "passes", "schematics"]


class Failure(TypedDict):
    """Says in which stage a step failed, and how."""

    stage: Stage
    cause: Cause
    message: str
    traceback: NotRequired[str]


class Operand(TypedDict):
    """A tensor inside the reference graph."""

    values: Tensor
    quantization: Quantization | None


class Selection(TypedDict):
    """The tensor into which an output's elements are indices."""

    source: Operand
    dim: int
    shape: list[int]
    distinct: bool


class Comparison(TypedDict):
    """A comparison that decides an output's elements one by one."""

    left: Operand
    right: Operand
    shape: list[int]


class IntegerOp(TypedDict):
    """The quantized mul or add that gives an output."""

    op: Literal["mul", "add"]
    left: Operand
    right: Operand


class HalfLoss(TypedDict):
    """What half precision alone costs an output."""

    sqnr_db: float
    overflow: str | None


class Clipping(TypedDict):
    """A value that left its calibrated range."""

    sample: int
    node: str
    seen: list[float]
    calibrated: list[float]
    is_calibration_sample: bool


class Reference(TypedDict):
    """What PyTorch gave for one output of one sample."""

    float_value: Tensor
    quantized_value: NotRequired[Tensor]
    half_loss: NotRequired[HalfLoss]
    rounding_sqnr_db: NotRequired[float]
    selection: NotRequired[Selection]
    comparisons: NotRequired[list[Comparison]]
    integer_op: NotRequired[IntegerOp]


class Sample(TypedDict):
    """One call's inputs, with a reference for each output."""

    inputs: list[Tensor]
    references: list[Reference]


class Output(TypedDict):
    """One of the module's outputs, flattened."""

    name: str
    op: str
    position: int
    quantization: NotRequired[Quantization | None]
    stored_as: NotRequired[Quantization]
    module: NotRequired[str]
    depth: NotRequired[int]


class Scores(TypedDict, total=False):
    """What a case's `metric()` gave for one set of outputs, or what it raised."""

    figures: dict[str, float | None]
    error: str
    text: str


class ReferenceScores(TypedDict):
    """What a case's `metric()` gave for PyTorch's outputs."""

    of_float: Scores
    of_quantized: NotRequired[Scores]
    labels_digest: str


class Refusal(TypedDict):
    """A node that the partitioner left out, with all that was printed while it decided."""

    node: str
    op: str
    has_builder: bool
    log: str
    is_asked: bool


class CpuNode(TypedDict):
    """A node of the program that runs on the CPU."""

    node: str
    op: str
    module: NotRequired[str]


class Lowering(TypedDict, total=False):
    """What the partitioner made of the graph."""

    graph: Blob | None
    partitions: int
    cpu_nodes: list[CpuNode]
    refusals: list[Refusal]
    schematics: list[Blob | None]
    builders: Blob
    passes: list[str]
    lost: list[WatchedFact]


class ModuleBits(TypedDict):
    """The widths of the tensors within one module, each a number of bits or `float`."""

    module: str
    activations: list[str]
    weights: list[str]


class BitWidths(TypedDict):
    """How many of a quantized graph's tensors have each width, and the modules that differ from the commonest."""

    activations: dict[str, int]
    weights: dict[str, int]
    modules: list[ModuleBits]


class CompiledMethod(TypedDict):
    """The facts of one method of a program that has a script."""

    name: str
    exported_graph: NotRequired[Blob]
    lowering: NotRequired[Lowering]
    program_outputs: NotRequired[list[TensorType]]
    outputs: NotRequired[list[Output]]
    samples: NotRequired[list[Sample]]
    weight_bytes: NotRequired[int]


class ToolchainFacts(TypedDict):
    """The versions that the build and the SDK give for themselves."""

    executorch: str
    executorch_commit: str | None
    torch: str
    torchao: str
    sdk_build_id: NotRequired[str]


class _Observation(TypedDict, total=False):
    failure: Failure
    log: Blob
    timings_s: dict[str, float]


class CompileObservation(_Observation, total=False):
    """The facts of a compile step. Each stage adds its own, so a failed step has only some."""

    step: Literal["compile"]
    toolchain: ToolchainFacts
    exported_graph: Blob
    lowering: Lowering
    program: Blob
    program_outputs: list[TensorType]
    outputs: list[Output]
    samples: list[Sample]
    method: str
    script: Script
    methods: list[CompiledMethod]
    distinct_weight_bytes: int
    self_contained: bool
    shared_lowering: bool
    path_reason: str
    plain_check: Literal["agreed", "differed"]
    calls_digest: str
    has_known_calls: bool
    reached: Blob
    clipping: Clipping
    scores: ReferenceScores
    adjustments: list[str]
    kept: list[Kept]
    warnings: list[str]
    content_digest: str
    bits: BitWidths


class ExecuteObservation(_Observation, total=False):
    """The facts of a run on the emulator."""

    step: Literal["execute"]
    executor: Literal["emulator"]
    outputs: list[list[Tensor]]
    scores: Scores


class ScoreObservation(_Observation, total=False):
    """The facts of scoring a run that took place elsewhere."""

    step: Literal["score"]
    scores: Scores


class StepReport(TypedDict):
    """One line on the batch's socket: the observation of a cell's step."""

    cell: int
    observation: CompileObservation | ExecuteObservation | ScoreObservation
