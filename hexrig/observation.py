"""Observations: the raw facts of one attempt. They are immutable, and hold no judgement.

Bulky facts (tensors, logs, programs, graphs) are artifacts, named by their SHA-256.
"""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, FiniteFloat, NonNegativeInt

from hexrig.bit_widths import BitWidths
from hexrig.graph import Quantization
from hexrig.latency import LatencyRequest
from hexrig.record import OPEN, Digest, OpenEnum, Record
from hexrig.script import MAIN_METHOD, Script
from hexrig.tensors import ITEM_BYTES as ITEM_BYTES
from hexrig.tensors import MAX_READ_BYTES as MAX_READ_BYTES
from hexrig.tensors import Blob as Blob
from hexrig.tensors import Tensor as Tensor
from hexrig.tensors import TensorType as TensorType

MAX_METRICS = 32
METRIC_NAME = r"^[^\x00-\x1f\x7f]{1,64}$"


class Executor(OpenEnum):
    """What really ran a program. `virtual` is a device without a Snapdragon, and `none` means that nothing did."""

    DEVICE = "device"
    EMULATOR = "emulator"
    VIRTUAL = "virtual"
    NONE = "none"


class Stage(OpenEnum):
    """The part of an attempt in which it failed."""

    SETUP = "setup"
    """The lab's own preparations: installing a toolchain, pushing files."""
    CASE = "case"
    """Loading the case and running it in plain PyTorch."""
    EXPORT = "export"
    QUANTIZE = "quantize"
    LOWER = "lower"
    EXECUTE = "execute"


class Cause(OpenEnum):
    """The way in which an attempt failed."""

    EXCEPTION = "exception"
    SIGNAL = "signal"
    EXIT = "exit"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    LIMIT = "limit"
    """Too many processes, or too much output."""
    LAB = "lab"
    """The observer saw the lab itself fail: a lost phone, a full disk, a missing toolchain."""


class Failure(Record):
    """Where and how an attempt failed."""

    stage: Stage
    cause: Cause
    message: str
    traceback: str | None = None


class Operand(Record):
    """A tensor inside the reference graph."""

    values: Tensor
    quantization: Quantization | None = None


class Selection(Record):
    """An output of indices into `source` along `dim`, once reshaped to `shape` (which keeps `dim`)."""

    source: Operand
    dim: int
    shape: tuple[int, ...]
    distinct: bool = False
    """Whether an index may appear only once along `dim`, as in topk and sort."""


class Comparison(Record):
    """A comparison that decides an output's elements one by one; its operands broadcast to `shape`."""

    left: Operand
    right: Operand
    shape: tuple[int, ...]


class IntegerOp(Record):
    """An output that is one quantized mul or add of two operands."""

    op: Annotated[Literal["mul", "add"], OPEN]
    left: Operand
    right: Operand


class HalfLoss(Record):
    """What half precision alone costs an output: its graph in PyTorch, with each tensor rounded and without."""

    sqnr_db: float
    overflow: str | None = None
    """The first node with a value that half precision cannot hold."""


class Clipping(Record):
    """A value that left its calibrated range, where that explains the quantizer's loss on its worst sample."""

    sample: NonNegativeInt
    node: str
    seen: tuple[float, float]
    calibrated: tuple[float, float]
    is_calibration_sample: bool


class Reference(Record):
    """What PyTorch gave for one output of one sample."""

    float_value: Tensor
    quantized_value: Tensor | None = None
    """From the quantized graph; None at fp16."""
    half_loss: HalfLoss | None = None
    """Only where the HTP computes in fp16."""
    rounding_sqnr_db: float | None = None
    """The quantized graph against itself with its activations rounded otherwise. Only where a script feeds back."""
    selection: Selection | None = None
    comparisons: tuple[Comparison, ...] = ()
    integer_op: IntegerOp | None = None


class Sample(Record):
    """One set of inputs, with what PyTorch gave for each output."""

    inputs: tuple[Tensor, ...]
    references: tuple[Reference, ...]


class Output(Record):
    """One of the module's outputs, flattened."""

    name: str
    op: str
    position: NonNegativeInt
    """Its index among the program's outputs, which also hold mutated inputs."""
    quantization: Quantization | None = None
    stored_as: Quantization | None = None
    """The encoding of the program's output, where it gives integers in the place of the module's floats."""
    module: str | None = None
    """The path of the module that computes it. Only with a script."""
    depth: NonNegativeInt | None = None
    """The place in the graph of the node that computes it. Only with a script."""


class Scores(Record):
    """What a case's `metric()` gave for one set of outputs."""

    figures: dict[Annotated[str, Field(pattern=METRIC_NAME)], FiniteFloat | None] = Field({}, max_length=MAX_METRICS)
    """None stands for a figure that is not a finite number."""
    error: str | None = None
    """What it raised instead."""
    text: str | None = None
    """What the case's `decode()` made of the best tokens that its script chose."""


class ReferenceScores(Record):
    """What a case's `metric()` gave for PyTorch's outputs."""

    of_float: Scores
    of_quantized: Scores | None = None
    labels_digest: Digest
    """A later load of the case must give the same labels, or its figures could not be set beside these."""


class Refusal(Record):
    """A node that the partitioner left out. `log` is all that was printed while it decided."""

    node: str
    op: str
    has_builder: bool
    log: str
    is_asked: bool = False
    """Whether the recipe keeps it on the CPU."""


class CpuNode(Record):
    """A node that stays on the CPU."""

    node: str
    op: str
    module: str | None = None


class Lowering(Record):
    """How a graph was split between the HTP and the CPU."""

    graph: Blob | None = None
    """The graph that the partitioner saw, after the backend's passes."""
    partitions: NonNegativeInt = 0
    cpu_nodes: tuple[CpuNode, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    schematics: tuple[Blob | None, ...] = ()
    """The HTP compiler's graphs for each partition, from a second, profiled compile."""
    builders: Blob | None = None
    """JSON: for each op that the backend has a builder for, whether this lowering contains it."""
    passes: tuple[str, ...] = ()
    """The backend's passes that changed the graph's ops."""
    lost: tuple[Annotated[Literal["graph", "refusals", "builders", "passes", "schematics"], OPEN], ...] = ()
    """The fields above that may be incomplete, since the build has moved the function by which hexrig sees them."""


class CompiledMethod(Record):
    """The raw facts of one method of a program that has a script."""

    name: str
    exported_graph: Blob | None = None
    lowering: Lowering | None = None
    program_outputs: tuple[TensorType, ...] = ()
    outputs: tuple[Output, ...] = ()
    samples: tuple[Sample, ...] = ()
    """One for each of the script's calls of it. Their inputs are in the script."""
    weight_bytes: int = 0
    """The least that its weights can take in the program."""


class ToolchainFacts(Record):
    """The versions that a toolchain reports of itself."""

    executorch: str
    executorch_commit: str | None = None
    torch: str
    torchao: str
    sdk_build_id: str | None = None


Kept = Annotated[
    Literal[
        "layout", "dynamic_shapes", "quantization", "quantized_io", "half", "sdk_at_load", "two_answers", "options"
    ],
    OPEN,
]
"""A trait of a case that was tested as it is, and that release 0.1.0 changed or misread without a word."""


class _Observation(Record):
    failure: Failure | None = None
    log: Blob | None = None
    timings_s: dict[str, float] = {}


class CompileObservation(_Observation):
    """The raw facts of compiling a cell: its graphs, its program, and PyTorch's outputs to judge it by."""

    step: Literal["compile"] = "compile"
    toolchain: ToolchainFacts | None = None
    exported_graph: Blob | None = None
    lowering: Lowering | None = None
    program: Blob | None = None
    method: str = MAIN_METHOD
    """The method that the samples are for."""
    program_outputs: tuple[TensorType, ...] = ()
    outputs: tuple[Output, ...] = ()
    samples: tuple[Sample, ...] = ()
    script: Script | None = None
    """With a script, `methods` holds the outputs and the samples, and the graphs are those of the first method."""
    methods: tuple[CompiledMethod, ...] = ()
    """Only their names, if the step failed."""
    distinct_weight_bytes: int = 0
    """The least that the methods' weights can take if each is stored once."""
    self_contained: bool = False
    """The case's weights and inputs came from its definition alone, and were the same twice."""
    shared_lowering: bool = False
    """Whether it took the fast path."""
    path_reason: str | None = None
    """Why it took the plain path, or what was unusual about its way on the fast one."""
    plain_check: Annotated[Literal["agreed", "differed"], OPEN] | None = None
    """What came of running it on both paths. If they differed, this is the plain path's observation."""
    calls_digest: Digest | None = None
    """Of all that the fast path's shared work gave: the references, the program's frame and the calls into QNN."""
    has_known_calls: bool = False
    """Nothing was compiled, since the service has a result for that digest. Only a worker sees this."""
    reached: Blob | None = None
    """JSON, from a traced job: by file and function, the number and the CRC-32 of each line that ran."""
    clipping: Clipping | None = None
    scores: ReferenceScores | None = None
    adjustments: tuple[str, ...] | None = None
    """A sentence for each way in which the pipeline departed from plain ExecuTorch. None from a worker of 0.1.0."""
    kept: tuple[Kept, ...] = ()
    warnings: tuple[str, ...] = ()
    """What looks like a slip in the case, such as a misspelt hook."""
    content_digest: Digest | None = None
    """Of the exported graph, weights and samples, so it changes with an edit to a package that the case imports."""
    bits: BitWidths | None = None

    def calls(self) -> list[tuple[tuple[Output, ...], Sample]]:
        """Gives the module's outputs and their references, for each call of the script or else for each sample."""
        if self.script is None:
            return [(self.outputs, sample) for sample in self.samples]
        methods = {method.name: (method.outputs, iter(method.samples)) for method in self.methods}
        return [(methods[call.method][0], next(methods[call.method][1])) for call in self.script.calls]

    def outputs_of_calls(self) -> list[tuple[TensorType, ...]]:
        """Gives the types of all that the program gives, for each call of its script or else for each sample."""
        if self.script is None:
            return [self.program_outputs] * len(self.samples)
        types = {method.name: method.program_outputs for method in self.methods}
        return [types.get(call.method, ()) for call in self.script.calls]


class MethodFigures(Record):
    """What hexrig's runner measured of one method of a script."""

    name: str
    load_ms: float
    times_ms: tuple[float, ...]
    """Of each of its executions after the warm-up."""


class RunFigures(Record):
    """What hexrig's runner says of itself and measured in one run."""

    runner_version: str
    executorch: str
    """The version that it was built against."""
    load_ms: float
    """From the parsed program to the loaded method, or the sum for all of a script's methods."""
    times_ms: tuple[float, ...]
    """Of each execution after the warm-up."""
    peak_memory_bytes: int
    """The most that its process had resident, which leaves out the DSP's own memory."""
    shared_tensors: int = 0
    """How many inputs and outputs lay in memory that is shared with the DSP."""
    methods: tuple[MethodFigures, ...] = ()
    """Only with a script, in the order of their first calls."""
    first_token_ms: float | None = None
    """From the start of the prompt to the first best token. Only with a script that picks one."""
    tokens_per_s: float | None = None
    """Of the best tokens after the first."""


class TimedRun(Record):
    """A further run on a phone, which repeats the first sample or the script to time it."""

    request: LatencyRequest
    log: Blob
    temperature_before_c: float | None = None
    temperature_after_c: float | None = None
    etdump: Blob | None = None
    """From yet another run, since profiling slows one down."""
    figures: RunFigures | None = None
    """None with ExecuTorch's runner, whose times are in the log."""


class TensorDump(Record):
    """The tensors inside a program, as a run on a phone left them."""

    etdump: Blob
    """It names each tensor, and says where that lies in `intermediates`."""
    intermediates: Blob


class ExecuteObservation(_Observation):
    """The raw facts of running a cell's program: where it ran, and its outputs."""

    step: Literal["execute"] = "execute"
    executor: Executor
    serial: str | None = None
    outputs: tuple[tuple[Tensor, ...], ...] = ()
    """For each sample, or each call of the script, all of the program's outputs."""
    lost_phone: bool = False
    """The phone stopped answering while the program ran."""
    beyond_runner: bool = False
    """The failure is that the build's runner can't run this program, which says nothing of it or of the phone."""
    figures: RunFigures | None = None
    timed_run: TimedRun | None = None
    dump: TensorDump | None = None
    scores: Scores | None = None
    """From the worker that compiled and ran the program. Any other run gets them from its cell's score step."""

    def scored_by(self, scored: "ScoreObservation") -> Self:
        """Gives this run together with what its score step found."""
        found = {"failure": scored.failure, "log": scored.log} if scored.failure else {"scores": scored.scores}
        return self.model_copy(update=found)

    def incompleteness(self, compiled: CompileObservation) -> str | None:
        """Says what a run that reported no failure lacks of the program's outputs, or None if it has all."""
        if self.failure:
            return None
        if [len(outputs) for outputs in self.outputs] != [*map(len, compiled.outputs_of_calls())]:
            return "the run reported neither a failure nor all of the program's outputs"
        if any(tensor.data.size != tensor.nbytes for outputs in self.outputs for tensor in outputs):
            return "an output of the run has the wrong number of bytes"
        return None


class ScoreObservation(_Observation):
    """The raw facts of calling a case's `metric()` on the outputs of a run that took place elsewhere."""

    step: Literal["score"] = "score"
    scores: Scores | None = None


Observation = Annotated[CompileObservation | ExecuteObservation | ScoreObservation, Field(discriminator="step")]


def blobs_in(value: object) -> Iterator[Blob]:
    """Yields every artifact that a record names, at any depth."""
    if isinstance(value, Blob):
        yield value
    elif isinstance(value, Record):
        yield from blobs_in(list(vars(value).values()))
    elif isinstance(value, dict):
        yield from blobs_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | str | None):
                yield from blobs_in(item)
