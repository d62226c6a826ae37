"""A cell's result, as the API returns it."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal

from hexrig.bit_widths import BitWidths
from hexrig.case import MetricLimits
from hexrig.cell import CellKey, CellMention
from hexrig.cell import RunOn as RunOn
from hexrig.known_issue import StoredIssue
from hexrig.latency import Latency
from hexrig.observation import Executor, Stage
from hexrig.record import OPEN, OpenEnum, Record

EXACT_DB = 200.0
SCALE_MISMATCH = "scale_mismatch"
CASE_WARNING = "case_warning"

Figure = float | None


class Verdict(OpenEnum):
    """What came of a cell. Of several that apply, the first in this list is given."""

    INFRA_ERROR = "infra_error"
    INVALID = "invalid"
    UNSUPPORTED = "unsupported"
    COMPILE_ERROR = "compile_error"
    RUN_ERROR = "run_error"
    MISMATCH = "mismatch"
    FALLBACK = "fallback"
    UNFUSED = "unfused"
    COMPILED = "compiled"
    PASS = "pass"

    @classmethod
    def best_first(cls, verdicts: Collection["Verdict"]) -> list["Verdict"]:
        """Sorts these from `pass` down, with those of a newer release last."""
        return [each for each in dict.fromkeys([*reversed(cls), *verdicts]) if each in verdicts]

    @property
    def is_good(self) -> bool:
        """Tells whether nothing is wrong with the cell, though it may only have been compiled."""
        return self in (Verdict.PASS, Verdict.COMPILED)

    @property
    def is_conclusive(self) -> bool:
        """Tells whether it says anything of the backend, which a lab fault or a broken case does not."""
        return self not in (Verdict.INFRA_ERROR, Verdict.INVALID)

    @property
    def is_failure(self) -> bool:
        """Tells whether the backend failed the cell."""
        return self.is_conclusive and not self.is_good


class Blame(OpenEnum):
    """Whose fault a diagnostic shows: the program's, the lab's, or one that cannot be told."""

    PROGRAM = "program"
    LAB = "lab"
    UNKNOWN = "unknown"


class Diagnostic(Record):
    """One fault that a log or a graph shows, with advice."""

    kind: str
    blame: Blame
    message: str
    severity: Annotated[Literal["error", "warning"], OPEN] = "error"
    op: str | None = None
    node: str | None = None
    code: int | None = None
    constraint: str | None = None
    """The rule that was violated, in words."""
    values: dict[str, str] = {}
    """The values that violated it."""
    advice: str | None = None
    signature: str
    """The same for one fault in any case: node numbers are masked, error codes kept."""
    line: int | None = None
    """Where it is in the log, from 1."""
    step: Annotated[Literal["compile", "execute", "score"], OPEN] | None = None
    """Whose log that is."""


class Fusion(Record):
    """One place where two ops could be fused: whether they were, and whether they should have been."""

    pattern: str
    fused: bool | None
    """None where there is no evidence."""
    expected: bool
    constraint: str | None = None
    """Why it was not expected."""
    nodes: tuple[str, ...] = ()
    evidence: str | None = None
    """What became of the second node, in words."""


class CpuOp(Record):
    """A node that stayed on the CPU, and why."""

    node: str
    op: str
    cause: Annotated[Literal["no_builder", "builder", "validator", "partitioner"], OPEN]
    reason: str
    allowed: bool = False
    module: str | None = None
    """The module whose own code calls it; `.` is the model. None for a ready program, and from a worker of 0.1.0."""


class Delegation(Record):
    """How much of a model runs on the HTP, and what stayed on the CPU."""

    partitions: int
    cpu_ops: tuple[str, ...]
    """One op name for each node left on the CPU."""
    cpu_nodes: tuple[CpuOp, ...] = ()


class Histogram(Record):
    """How an output's absolute errors are spread.

    `counts[i]` is how many are at most `edges[i]` and above the edge before it.
    """

    unit: Annotated[Literal["steps", "absolute"], OPEN]
    edges: tuple[float, ...]
    counts: tuple[int, ...]


class OutputAccuracy(Record):
    """One output's errors against the backend's reference, at their worst over the samples."""

    name: str
    op: str
    failed_checks: tuple[str, ...] = ()
    explanation: str | None = None
    sqnr_db: float | None = None
    sqnr_float_db: float | None = None
    half_sqnr_db: float | None = None
    rounding_sqnr_db: float | None = None
    min_sqnr_db: float | None = None
    """Its own limit, where half precision or rounding alone costs it too much for the usual one."""
    cosine: float | None = None
    max_abs_error: float | None = None
    mean_abs_error: float | None = None
    max_error_steps: float | None = None
    rms_error_steps: float | None = None
    failed_sample: int | None = None
    """The sample that fails its main check by the most."""
    first_failed_sample: int | None = None
    """The first sample that fails its main check."""
    failed_samples: int = 0
    """How many samples fail any check."""
    worst_sample: int | None = None
    """The sample with the largest absolute error, which may well pass."""
    worst_index: tuple[int, ...] | None = None
    wrong_elements: int = 0
    excused_elements: int = 0
    histogram: Histogram | None = None

    @property
    def main_check(self) -> str | None:
        """Gives the first check that it fails. `sqnr_float` comes last, since it follows from the others."""
        return min(self.failed_checks, key=lambda check: check == "sqnr_float", default=None)


class Metric(Record):
    """One metric's figure for the float module, the quantized graph and the program."""

    float: Figure
    quantized: Figure
    """None at fp16."""
    program: Figure
    """None where `metric()` gave no number for the program's outputs."""


class Decoded(Record):
    """The tokens that greedy decoding chose, and their text if the case can tell it."""

    tokens: tuple[int, ...]
    text: str | None = None


class Generation(Record):
    """What greedy decoding gave with the float module, the quantized graph and the program."""

    float: Decoded
    quantized: Decoded | None
    program: Decoded
    departs_at: int | None
    """The first token, from 0, in which the program differs from the float module. None if there is none."""


class Accuracy(Record):
    """How near a program's outputs are to PyTorch's, at their worst over outputs and samples."""

    sqnr_db: float | None
    sqnr_float_db: float | None
    max_abs_error: float | None
    quantizer_sqnr_db: float | None = None
    """The quantized graph against the float module, both in PyTorch: the quantizer's loss alone."""
    half_sqnr_db: float | None = None
    """The graph with every tensor rounded to fp16 against the same without, both in PyTorch: half precision's loss."""
    rounding_sqnr_db: float | None = None
    """The quantized graph with other rounding against itself, both in PyTorch. Only where a script feeds back."""
    outputs: tuple[OutputAccuracy, ...] = ()
    task: dict[str, float] = {}
    """Agreement with the float module's answers, where the case names its task."""
    metrics: dict[str, Metric] = {}
    """The case's own metrics, and those of its task's figures that it has limits for."""
    metric_limits: dict[str, MetricLimits] = {}
    failed_metrics: dict[str, str] = {}
    """Why each metric that fails does."""
    metric_faults: dict[str, Annotated[Literal["float", "quantized", "program"], OPEN]] = {}
    """For each of those, the earliest of its three figures that breaks its limits."""
    generation: Generation | None = None

    @property
    def awaits_score(self) -> bool:
        """Tells whether the case's `metric()` has yet to see the program's outputs."""
        return any(each.program is None and name not in self.failed_metrics for name, each in self.metrics.items())

    @property
    def figures(self) -> dict[str, Figure]:
        """Gives the program's figure for each metric, and then for each of the task's."""
        own = {name: each.program for name, each in self.metrics.items()}
        return own | {name: figure for name, figure in self.task.items() if name not in own}

    @property
    def flat_figures(self) -> dict[str, Figure]:
        """Gives every figure of the metrics and the task by its path, such as `metrics.top1.program`."""
        own = {f"metrics.{name}.{side}": figure for name, each in self.metrics.items() for side, figure in each}
        return own | {f"task.{name}": figure for name, figure in self.task.items()}

    @property
    def failed_float_db(self) -> float | None:
        """Gives the SQNR against float if that is the only check that fails, and else None."""
        failed = {check for output in self.outputs for check in output.failed_checks}
        return self.sqnr_float_db if failed == {"sqnr_float"} else None

    @property
    def quoted_db(self) -> float | None:
        """Gives the one figure that a result's tables, summary and signature quote."""
        return quoted_db(self.sqnr_db, self.failed_float_db)

    @property
    def other_db(self) -> str:
        """Spells the SQNR that is not quoted."""
        return other_db(self.sqnr_db, self.sqnr_float_db, self.failed_float_db)


def quoted_db(sqnr_db: float | None, failed_float_db: float | None) -> float | None:
    """Picks the figure to show for a result: its SQNR, unless only the one against float fails."""
    return sqnr_db if failed_float_db is None else failed_float_db


class MethodResult(Record):
    """What came of one of a program's several methods."""

    verdict: Verdict
    summary: str
    calls: int
    judged_calls: int
    """Once greedy decoding departs from PyTorch's, the later calls have other inputs, and can't be compared."""
    accuracy: Accuracy | None = None
    delegation: Delegation | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


class Onset(Record):
    """Where the error of a program with a script starts: its first wrong call, and that call's first wrong output."""

    call: int
    method: str
    sample: int
    """The call's number among those of its method."""
    output: str
    module: str | None = None
    """The module that computes that output."""
    after: str | None = None
    """The module that computes the last output before it, which is right."""

    @property
    def place(self) -> str:
        """Words it, such as `call 3 (decode), between layers.4.attention and layers.5.attention`."""
        call = f"call {self.call} ({self.method})"
        if self.module in (None, "."):
            return call
        if self.after in (None, ".", self.module):
            return f"{call}, in or before {self.module}"
        return f"{call}, between {self.after} and {self.module}"


def other_db(sqnr_db: float | None, sqnr_float_db: float | None, failed_float_db: float | None, digits: int = 1) -> str:
    """Spells the SQNR that stands beside the quoted one, such as `(float 35.2)`.

    It is empty where the two are the same, as at fp16.
    """
    if sqnr_db is None or sqnr_float_db is None or sqnr_db == sqnr_float_db:
        return ""
    name, figure = ("float", sqnr_float_db) if failed_float_db is None else ("backend", sqnr_db)
    return f"({name} exact)" if figure == EXACT_DB else f"({name} {figure:z.{digits}f})"


class CompilePath(OpenEnum):
    """How a cell was compiled: with work that it shared with other cells, or as a user's own script would."""

    FAST = "fast"
    PLAIN = "plain"


class Judgement(Record):
    """What the rules make of a cell's observations."""

    verdict: Verdict
    summary: str
    """The verdict's reason in a sentence."""
    rules_version: int
    signature: str | None = None
    """The same for one fault in any case. None for a good verdict."""
    former_signature: str | None = None
    """What release 0.1.0 called this fault, if that differs. A known issue may name either."""
    stage: Stage | None = None
    """Where it failed, for an error."""
    traceback: str | None = None
    failed_checks: tuple[str, ...] = ()
    accuracy: Accuracy | None = None
    delegation: Delegation | None = None
    fusions: tuple[Fusion, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    adjustments: tuple[str, ...] = ()
    """A sentence for each way in which hexrig departed from plain ExecuTorch for this cell."""
    kept: tuple[str, ...] | None = None
    """The case's traits that were tested as they are, and that 0.1.0 changed. None from a worker of that release."""
    content_digest: str | None = None
    """Of the graph, the weights and the samples that were tested."""
    bits: BitWidths | None = None
    """The widths that the quantized graph really has. None without such a graph, and from a worker of 0.1.0."""

    path: CompilePath | None = None
    """None where nothing was lowered."""
    path_reason: str | None = None
    """Why it took the plain path, or what was unusual about its way on the fast one."""

    executor: Executor = Executor.NONE
    serial: str | None = None
    executorch: str | None = None
    executorch_commit: str | None = None
    sdk_build_id: str | None = None
    program_bytes: int | None = None
    methods: dict[str, MethodResult] = {}
    """Only for a program with a script or several methods. The other fields then sum them up."""
    onset: Onset | None = None
    """Only where a program with a script gives wrong numbers."""
    shares_weights: bool | None = None
    """Whether the program is too small to hold each method's weights apart. None where its size can't tell."""
    latency: Latency | None = None
    """Only from a Snapdragon phone, and only on request."""

    @property
    def notices(self) -> tuple[str, ...]:
        """Gives what a reader should know whatever the verdict: the adjustments, and the slips seen in the case."""
        return (*self.adjustments, *(each.message for each in self.diagnostics if each.kind == CASE_WARNING))


class Result(CellMention, Judgement):
    """A cell with its verdict and figures."""

    id: int
    job: str
    case_digest: str
    precision: str
    options: dict[str, Any]
    build: str
    runtime_sdk: str
    run_on: RunOn
    reused: bool = False
    """Whether it was judged from an earlier job's observations, without a run."""
    finished_at: datetime
    phone_model: str | None = None
    flaky: bool = False
    """Whether real runs of the cell disagree."""
    known_issue: StoredIssue | None = None
    """The one that covers this failure."""
    passes_despite: StoredIssue | None = None
    """A known issue that expects the cell to fail."""

    @property
    def key(self) -> CellKey:
        """Identifies its cell across jobs."""
        return CellKey.of(self)
