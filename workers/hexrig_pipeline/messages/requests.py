"""The request that starts a batch: a task of one of several kinds, its targets, and its sandbox."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from hexrig_pipeline.messages.definitions import Definition, OpCase, Recipe
from hexrig_pipeline.messages.observations import Output
from hexrig_pipeline.messages.scripts import Script
from hexrig_pipeline.messages.tensors import Blob, Tensor

StudyPart: TypeAlias = Literal["outline", "errors", "portable"]


class FusionRules(TypedDict):
    """Says which graphs are worth a second, profiled compile, which shows what the HTP fused."""

    pairs: list[tuple[list[str], list[str]]]
    """The ops that may produce a tensor, and those that may consume it."""
    pass_through: list[str]
    """Ops that may stand between the two."""


class CaseTask(TypedDict):
    """The fields of every task that loads a case."""

    case: Definition
    recipe: Recipe
    fusion_rules: FusionRules
    method: NotRequired[str | None]
    """Of a case with a script, the one method to study or rank. None means the first."""


class CompileTask(CaseTask):
    """Compile the case for each target, and run it for those that ask for the emulator."""

    kind: Literal["compile"]
    why_plain: str | None
    """A reason that keeps the batch off the fast path."""
    checked_cells: list[int]
    """Those to run on both paths."""
    known_calls: list[tuple[int, str]]
    """Cells, each with a digest of calls into QNN for which it needs no compile."""
    traces: bool
    """Asks for the lines of the backend that run."""


class TrialTask(CaseTask):
    """Compile, and perhaps run, a cut of a failing case, for one target."""

    kind: Literal["trial"]


class FrontEndTask(CaseTask):
    """Run a failing case through ExecuTorch and through ONNX Runtime. The batch has three targets."""

    kind: Literal["front_end"]
    packages: str
    """The folder that holds ONNX Runtime and the exporter's packages."""


class PhoneTensors(TypedDict):
    """A phone's dump, with the legend that was made with its program."""

    legend: Blob
    etdump: Blob
    intermediates: Blob


class StudyTask(CaseTask):
    """Look inside a failing cell. The batch has one target for each part."""

    kind: Literal["study"]
    parts: list[StudyPart]
    sample: int
    traces_loss: bool
    """Measures the quantizer in its own worst sample, with what each node's loss costs the outputs."""
    keeps_program: bool
    """Leaves the program that dumps the tensors, for a phone to run. Its dump also has the ops on the CPU."""
    phone_tensors: PhoneTensors | None
    """With these, the part `errors` lowers and runs nothing."""


class RankTask(CaseTask):
    """Rank a failing model's modules, and find recipes that lose less in PyTorch. The batch has one target."""

    kind: Literal["rank"]
    sample: int
    goal_db: float
    """The SQNR against float to aim for."""
    time_s: float


class DrawTask(TypedDict):
    """Draw cases for a hunt. The batch has one target."""

    kind: Literal["draw"]
    parents: list[OpCase]
    seed: str
    precision: str


class Execution(TypedDict):
    """A compiled program, and the samples to run on one of its methods in order, or else a script."""

    program: Blob
    method: str
    samples: list[list[Tensor]]
    script: Script | None


class ExecuteTask(TypedDict):
    """Run compiled programs on the emulator. The batch has one target for each."""

    kind: Literal["execute"]
    executions: list[Execution]


class Scoring(TypedDict):
    """A run's outputs, which are all of the program's for each sample, and which of them are the module's."""

    outputs: list[Output]
    outputs_by_method: dict[str, list[Output]]
    results: list[list[Tensor]]
    labels_digest: str


class ScoreTask(TypedDict):
    """Call a case's metric on the outputs of runs. The batch has one target for each."""

    kind: Literal["score"]
    case: Definition
    scorings: list[Scoring]


Task: TypeAlias = CompileTask | TrialTask | FrontEndTask | StudyTask | RankTask | DrawTask | ExecuteTask | ScoreTask


class Target(TypedDict):
    """A cell of the batch, with its SoC and its SDK."""

    cell: int
    soc: str
    sdk: str
    sdk_root: str
    emulate: bool


class Plan(TypedDict):
    """The paths that confined code may reach, besides the system's and its interpreter's."""

    readable: list[str]
    hidden: list[str]
    """These stay out of reach, even inside a readable folder."""
    work: str
    exchange: str
    """It takes only plain files, so the worker can read there without following a link or opening a pipe."""


class Files(TypedDict):
    """The files that come with the case, if any."""

    paths: list[str]
    """Each file is in the exchange folder, under its number in this list."""
    modules: dict[str, str]
    """For each top-level module among them, the folder that it is imported from."""


class Request(TypedDict):
    """All that a batch's process is told."""

    task: Task
    targets: list[Target]
    files: Files
    plan: Plan
    is_confined: bool
    timeout_s: float
    """For each stage."""
    memory_mb: int
    output_mb: int
