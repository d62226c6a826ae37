"""The messages between the service and those who work for it: workers and device agents."""

from typing import Annotated, Literal, Self

from pydantic import Base64Bytes, Field, StringConstraints

from hexrig import first_release, patterns
from hexrig.abilities import USERS_CODE
from hexrig.case import Case, OpCase
from hexrig.latency import LatencyRequest
from hexrig.observation import (
    Blob,
    CompileObservation,
    ExecuteObservation,
    Executor,
    Observation,
    Output,
    Tensor,
    TensorType,
)
from hexrig.recipe import Recipe
from hexrig.record import Digest, OpenEnum, Record
from hexrig.result import Judgement
from hexrig.script import MAIN_METHOD, Script
from hexrig.study import Study
from hexrig.toolchain import Build, Progress, Sdk

PRESENCE_INTERVAL_S = 5.0
PROOF_PRECISION = "8a8w"
PROOF_SOC = "SM8650"
ASKED_PLAIN = "The job asks for it."
CHECK_CELL = 0
"""The cell of a known-good program that a phone is checked with. No job has it."""

Name = Annotated[str, StringConstraints(pattern=patterns.FILLED_LINE, max_length=200)]


class Vitals(Record):
    """A phone's battery, heat and free space.

    Each is None where the phone does not say: a board may have no battery.
    """

    battery_percent: int | None = None
    temperature_c: float | None = None
    """The battery's temperature."""
    thermal_status: int | None = None
    """Android's thermal status, in which 0 is no throttling."""
    free_bytes: int | None = None

    def __str__(self) -> str:
        free_gb = None if self.free_bytes is None else self.free_bytes / 2**30
        readings = (("{}%", self.battery_percent), ("{:g} °C", self.temperature_c), ("{:.1f} GB free", free_gb))
        return ", ".join(form.format(value) for form, value in readings if value is not None)


class Phone(Record):
    """A phone as its agent sees it: what it is, how it is doing, and why it takes no work, if it takes none."""

    serial: Name
    soc: str | None = None
    soc_model: str = ""
    """As the phone spells it, with its variant."""
    soc_id: str = ""
    model: str | None = None
    android_version: str | None = None
    android_build: str | None = None
    vitals: Vitals = Vitals()
    executor: Literal[Executor.DEVICE, Executor.VIRTUAL] = Executor.VIRTUAL
    problem: str | None = None
    """Why it takes no work, and what to do."""
    needs_rest: bool = False
    """The problem passes by itself: the phone is hot or flat."""


class Holder(Record):
    """What a worker or agent says of itself. The defaults describe release 0.1.0, which says nothing."""

    version: Name = first_release.VERSION
    abilities: frozenset[Name] = Field(frozenset({USERS_CODE}), max_length=1000)
    """It is given only work that needs no others; see `hexrig.abilities`."""
    memory_mb: int | None = Field(None, ge=0, lt=2**31)
    """The most that a cell of a worker's may need: in a presence when the worker is idle, and in a claim at present."""


class Presence(Holder):
    """Says that a worker or agent is there.

    It is sent every few seconds, so that the service can tell what nobody is there to serve.
    """

    name: Name
    role: Literal["worker", "agent"]
    slots: int = Field(0, ge=0, le=1024)
    phones: tuple[Phone, ...] = ()


class Claim(Holder):
    """Asks for a lease."""

    holder: Name
    phone: Phone | None = None
    """The phone that an agent claims for. A worker has none."""


class Limits(Record):
    """The time and the memory that each step of a cell may take."""

    timeout_s: float
    memory_mb: int
    needed_mb: int = 0
    """What the case is known to need, which the worker sets aside."""

    def for_need(self, needed_mb: int) -> "Limits":
        """Gives the limits for a case that needs so much memory, which it is then allowed."""
        return self.model_copy(update={"memory_mb": max(self.memory_mb, needed_mb), "needed_mb": needed_mb})


class Target(Record):
    """One cell of a compile batch, with the SoC and the SDK to compile it for."""

    cell: int
    soc: str
    sdk: str
    emulate: bool
    """Whether the cell's execute step joins this lease once its compile step is reported."""


class CompileBatch(Record):
    """Asks a worker to compile one case, with one recipe and build, for some targets."""

    kind: Literal["compile"] = "compile"
    case: Case
    recipe: Recipe
    build: Build
    sdks: dict[str, Sdk]
    targets: tuple[Target, ...]
    limits: Limits
    plain: bool = False
    why_plain: str | None = None
    traces: bool = False
    """Asks for the lines of the backend that each cell runs."""


class Execution(Record):
    """One program to run. The samples run in order, on one loaded method; or a script says what to call."""

    cell: int
    case: str
    soc: str
    program: Blob
    samples: tuple[tuple[Tensor, ...], ...]
    outputs: tuple[TensorType, ...]
    method: str = MAIN_METHOD
    script: Script | None = None
    """It takes the place of `method`, `samples` and `outputs`."""
    outputs_by_method: dict[str, tuple[TensorType, ...]] = {}
    """Only with a script."""
    shared_buffer: bool = False
    expected_shapes: tuple[tuple[tuple[int, ...], ...], ...] = ()
    """PyTorch's shape for each output of each sample, if any is not that in `outputs`, which is the largest."""
    intermediate_bytes: int = 0
    """The size of a buffer for the tensors inside the program. With one, the run leaves a `TensorDump`."""

    @classmethod
    def of(cls, cell: int, case: str, soc: str, compiled: CompileObservation, shared_buffer: bool = False) -> Self:
        """Describes the run of a compiled program: its file, its inputs and the types of its outputs."""
        assert compiled.program
        largest, shapes = tuple(output.shape for output in compiled.program_outputs), []
        for sample in compiled.samples:
            pairs = zip(compiled.outputs, sample.references, strict=False)
            known = {output.position: reference.float_value.shape for output, reference in pairs}
            shapes.append(tuple(known.get(position, shape) for position, shape in enumerate(largest)))
        return cls(
            cell=cell,
            case=case,
            soc=soc,
            program=compiled.program,
            samples=tuple(sample.inputs for sample in compiled.samples),
            outputs=compiled.program_outputs,
            method=compiled.method,
            script=compiled.script,
            outputs_by_method={method.name: method.program_outputs for method in compiled.methods},
            shared_buffer=shared_buffer,
            expected_shapes=() if set(shapes) <= {largest} else tuple(shapes),
        )

    def outputs_of_calls(self) -> list[tuple[TensorType, ...]]:
        """Gives the largest types of the outputs, for each call of the script or else for each sample."""
        if self.script is None:
            return [self.outputs] * len(self.samples)
        return [self.outputs_by_method.get(call.method, ()) for call in self.script.calls]


class Remedy(OpenEnum):
    """What an agent does to a phone that has failed a check."""

    RECONNECT = "reconnect"
    REBOOT = "reboot"


class ExecuteBatch(Record):
    """Asks for compiled programs to be run with one build and SDK, on a phone or on the emulator."""

    kind: Literal["execute"] = "execute"
    build: Build
    sdk: Sdk
    executions: tuple[Execution, ...]
    limits: Limits
    android_files: dict[str, Blob] = {}
    """For a phone: the runner and libraries for its arch, by file name."""
    latency: LatencyRequest | None = None
    remedy: Remedy | None = None
    """Instead of executions, for a phone that failed a check. The next check tells whether it helped."""


class Scoring(Record):
    """One run whose outputs are to be scored."""

    cell: int
    soc: str
    outputs: tuple[Output, ...]
    outputs_by_method: dict[str, tuple[Output, ...]] = {}
    """Only with a script."""
    results: tuple[tuple[Tensor, ...], ...]
    """For each sample or call, all of the program's outputs."""
    labels_digest: Digest

    @classmethod
    def of(cls, cell: int, soc: str, compiled: CompileObservation, executed: ExecuteObservation) -> Self:
        """Describes the scoring of a run whose case has a metric."""
        assert compiled.scores
        return cls(
            cell=cell,
            soc=soc,
            outputs=compiled.outputs,
            outputs_by_method={method.name: method.outputs for method in compiled.methods},
            results=executed.outputs,
            labels_digest=compiled.scores.labels_digest,
        )


class ScoreBatch(Record):
    """Asks a worker to call a case's `metric()` on the outputs of runs. The SDK is for a case that needs it to load."""

    kind: Literal["score"] = "score"
    case: Case
    build: Build
    sdk: Sdk
    scorings: tuple[Scoring, ...]
    limits: Limits


class ProofBatch(Record):
    """Asks a worker to compile and run a tiny model with each SDK, before the toolchain gets work."""

    kind: Literal["proof"] = "proof"
    build: Build
    sdks: dict[str, Sdk]
    limits: Limits
    soc: str = PROOF_SOC


class StudyBatch(Record):
    """Asks a worker to find where a failing cell goes wrong, and the smallest cut that still fails."""

    kind: Literal["study"] = "study"
    case: Case
    recipe: Recipe
    build: Build
    sdk: Sdk
    soc: str
    limits: Limits
    failed: Judgement
    known: Study
    budget_s: float | None = None
    """What is left of its triage's budget."""


class Draw(Record):
    """What to draw for a hunt's next round: up to one case from each parent, that is stable at this precision."""

    parents: tuple[OpCase, ...]
    """With none, the worker surveys the build instead."""
    seed: str
    precision: str
    build: str | None = None
    """By default, the hunt's first."""


class Drawn(Record):
    """The cases that a worker has drawn."""

    cases: tuple[OpCase, ...] = Field(max_length=10_000)
    survey: dict[str, str] = Field({}, max_length=10_000)
    """For each op, a hash of the backend's source that names it."""


class DrawBatch(Record):
    """Asks a worker to draw cases with a build's PyTorch."""

    kind: Literal["draw"] = "draw"
    build: Build
    sdk: Sdk
    limits: Limits
    draw: Draw


Batch = CompileBatch | ExecuteBatch | ScoreBatch | ProofBatch | StudyBatch | DrawBatch


class Lease(Record):
    """The answer to a claim: a batch of work, and the right to report on it for as long as heartbeats come."""

    id: int
    token: str
    """The fencing token: without it, and after the lease has ended, nothing is accepted."""
    job: str | None = None
    heartbeat_interval_s: float
    batch: Annotated[Batch, Field(discriminator="kind")]


class Fenced(Record):
    """A message about a lease, which must show that lease's fencing token."""

    token: str


class Heartbeat(Fenced):
    """Keeps a lease alive, and may say what its holder is busy with."""

    progress: Progress | None = None


class StepReport(Record):
    """What was observed in one step of a cell."""

    cell: int
    observation: Observation


class ProofReport(Record):
    """What was observed as the tiny model was compiled and run with one SDK."""

    sdk: str
    compiled: CompileObservation
    executed: ExecuteObservation | None = None


class Report(Fenced):
    """Sends the observations of a lease's steps or proofs to the service."""

    steps: tuple[StepReport, ...] = ()
    proofs: tuple[ProofReport, ...] = ()
    drawn: Drawn | None = None
    left_runs: tuple[int, ...] = ()
    """The cells whose runs on the emulator the worker leaves to other slots, once they are compiled."""
    artifacts: dict[Digest, Base64Bytes] = {}
    """Small artifacts, which would otherwise cost a request each."""


class StudyReport(Fenced):
    """Sends what a study has found since its last report."""

    news: Study


class Environment(Fenced):
    """All that a worker's results depend on besides the cell, for the key of reuse."""

    build_digest: Digest
    sdk_digests: dict[str, Digest]
    pipeline_digest: Digest
    host_cpu: str
    native_digest: Digest | None = None
    """As `build_digest`, but without the backend's Python, whose whole effect is in a cell's `calls_digest`."""
    calls: dict[int, Digest] = {}
    """In a second request: the cells whose shared work gave one of their `known_calls`, each with that digest."""


class Remaining(Record):
    """The steps that are still to do, after the service has reused what it could."""

    to_compile: tuple[int, ...]
    known_calls: tuple[tuple[int, Digest], ...] = ()
    """Cells, each with the `calls_digest` of another build's result. If it gives that again, it needs no compile."""


class Release(Fenced):
    """Gives up a lease. Unreported steps go back to the queue."""

    fault: str | None = None
    """What went wrong in the lab. With it the steps have used an attempt; without it they have not."""
