"""The types of a triage and of what it finds: whose fault, where it lies, its smallest case, and its remedies."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from hexrig.case import CaseId
from hexrig.cell import RunOn
from hexrig.observation import Executor
from hexrig.record import OPEN, OpenEnum, Record, UserRecord
from hexrig.remedy import Remedy, Sensitivity
from hexrig.result import Verdict
from hexrig.values.durations import DAY_S

DEFAULT_BUDGET_S = 900.0
TRIAGE_LABEL = "triage"


class TriageRequest(UserRecord):
    """A request to find the cause of a failing result."""

    budget_s: float = Field(
        DEFAULT_BUDGET_S, gt=0, le=DAY_S, description="Seconds of work. Waiting for a turn does not count."
    )
    again: bool = Field(False, description="Start anew, even if the result has a finished triage.")
    only_locate: bool = Field(False, description="Only find the nodes at fault: run no experiment, and reduce nothing.")
    remedies: bool = Field(True, description="Search for recipes with which the cell passes.")
    brief: bool = Field(
        False, description="Try no other precision, no other SoC and no unproven SDK, and seek no remedies."
    )


class TriageState(OpenEnum):
    """How far a triage has come."""

    QUEUED = "queued"
    RUNNING = "running"
    CHECKING = "checking"
    """The reduced case is being run as an ordinary job."""
    FINISHED = "finished"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        """Tells whether the triage has finished or was cancelled."""
        return self in (TriageState.FINISHED, TriageState.CANCELLED)


class Varied(OpenEnum):
    """The one thing that an experiment changes."""

    NOTHING = "repeat"
    KERNELS = "kernels"
    PRECISION = "precision"
    SDK = "sdk"
    BUILD = "build"
    SOC = "soc"
    EXECUTOR = "executor"
    PHONE = "phone"
    FRONT_END = "front_end"
    """The same SDK, reached through ONNX Runtime in the place of ExecuTorch."""
    RECIPE = "recipe"
    """A try at a remedy. A triage lists those apart from its experiments."""


class Outcome(OpenEnum):
    """What became of the fault in an experiment."""

    WAITING = "waiting"
    SAME = "same"
    """It fails in the same way."""
    GONE = "gone"
    DIFFERENT = "different"
    """It fails in another way, which may hide the fault."""
    NO_ANSWER = "no_answer"
    SKIPPED = "skipped"


class Experiment(Record):
    """The failing cell, with one thing changed."""

    varied: Varied
    value: str
    """What it was changed to. Empty where there was nothing to change it to."""
    outcome: Outcome = Outcome.WAITING
    summary: str = ""
    """What happened, or why nothing did."""
    sdk: str | None = None
    soc: str | None = None
    run_on: RunOn | None = None
    job: str | None = None
    result: int | None = None
    verdict: Verdict | None = None


class Culprit(OpenEnum):
    """The part that is at fault."""

    EXPORT = "export"
    QUANTIZER = "quantizer"
    LOWERING = "lowering"
    SDK = "sdk"
    SOC = "soc"
    PHONE = "phone"
    EMULATOR = "emulator"
    UNDECIDED = "undecided"


class Conclusion(Record):
    """Whose fault a failure is, and the evidence for that."""

    culprit: Culprit
    summary: str
    evidence: tuple[str, ...] = ()
    affected: tuple[str, ...] = ()
    """The SDKs, SoCs, builds or phones that show the fault."""
    broken_from: str | None = None
    """The first SDK with the fault, where an older one is without it."""
    fixed_from: str | None = None
    second_culprit: Culprit | None = None
    """Whose the HTP's fault is, where `culprit` is the quantizer and the result has both."""


class SourceLine(Record):
    """A line of the model's source."""

    file: str
    line: int
    code: str


class Place(Record):
    """A node of the case's exported graph."""

    name: str
    op: str
    source: SourceLine | None = None
    """The innermost line outside torch itself."""
    module: str | None = None
    """The submodule's path, such as `encoder.layer.0.attention`."""


class Mask(Place):
    """An op that puts in a huge constant for minus infinity, which stretches the range of all values that hold it."""

    sqnr_db: float
    """The outputs against float in PyTorch, if only those values are quantized."""


class Clipped(Record):
    """The two ranges of a value that left its calibrated range, each as its lowest and highest value."""

    calibrated: tuple[float, float]
    seen: tuple[float, float]


class NodeAccuracy(Place):
    """One node's SQNR figures. A figure is None where the node's tensor could not be read, or has no signal."""

    partition: int | None = None
    sqnr_db: float | None = None
    """The HTP against the reference graph, with all error that came before."""
    own_sqnr_db: float | None = None
    """The HTP against PyTorch on the HTP's own inputs: this node's error alone."""
    quantizer_sqnr_db: float | None = None
    """The quantized graph against the float one, both in PyTorch."""
    is_bad: bool = False
    """Whether it is at fault. A node that only inherits an error is not."""
    own_steps: float | None = None
    """Its own RMS error in quantization steps. Up to one step is rounding, whatever the SQNR."""
    cost_db: float | None = None
    """The model's worst output against float, if only this node were quantized. Only a quantizer at fault has it."""
    clipped: Clipped | None = None
    folded_into: str | None = None
    """The earlier node that computes its value, as a convolution does a batch norm's, and that has its figures."""


class Fault(Record):
    """A node at fault."""

    kind: Annotated[Literal["own", "input", "accumulated", "overflow", "quantizer", "clipped"], OPEN]
    """The first four are the HTP's, and the others the quantizer's."""
    node: str
    sqnr_db: float
    """The figure that shows it: `own_sqnr_db`, `sqnr_db` or `cost_db`; for an input or an overflow, its reader's."""
    summary: str
    suspects: tuple[str, ...]
    """The node, after those whose error would show in it since they could not be read."""

    @property
    def is_breakage(self) -> bool:
        """Tells whether the HTP gets a node wrong by itself, whatever came before."""
        return self.kind in ("own", "input")

    @property
    def is_quantizers(self) -> bool:
        """Tells whether the fault is there already in PyTorch, without the HTP."""
        return self.kind in ("quantizer", "clipped")


class Location(Record):
    """Where in the graph the numbers go wrong."""

    nodes: tuple[NodeAccuracy, ...]
    """In the graph's order."""
    summary: str
    kind: Annotated[Literal["own", "accumulated", "quantizer"], OPEN] | None = None
    """The first fault's kind: `input` counts as `own`, `overflow` as `accumulated`, and `clipped` as `quantizer`."""
    first_bad: str | None = None
    """The first fault's node."""
    suspects: tuple[str, ...] = ()
    """The first bad node, after those that feed it and could not be read."""
    threshold_db: float
    """The limit for the first fault's kind."""
    htp_threshold_db: float | None = None
    """The limit for the HTP's figures."""
    faults: tuple[Fault, ...] = ()
    """All faults: the HTP's, and then the quantizer's. A worker of release 0.1.0 gives none."""
    sample: int | None = None
    """The sample that the HTP's figures are of."""
    quantizer_sample: int | None = None
    """The sample that the quantizer's figures are of."""
    executor: Executor = Executor.EMULATOR
    """What gave the HTP's figures."""
    serial: str | None = None
    """The phone that gave them, if one did."""

    @property
    def all_suspects(self) -> tuple[str, ...]:
        """Gives the suspects of every fault."""
        return tuple(dict.fromkeys([*self.suspects, *(name for fault in self.faults for name in fault.suspects)]))


class ReducedCase(Record):
    """The smallest part of a failing case that was found to fail in the same way."""

    id: CaseId
    source: str
    """The text of a case file."""
    nodes: tuple[Place, ...]
    """What is left of the graph."""
    original_ops: int
    trials: int
    keeps_encodings: bool
    keeps_values: bool
    """False where seeded numbers of the same range stand for large tensors."""
    is_minimal: bool
    """Whether the search ran to its end."""
    result: int | None = None
    """Its ordinary run, which failed in the same way."""


class Triage(Record):
    """The search for one failure's cause, with what it has found so far."""

    id: int
    result: int
    state: TriageState
    reason: str | None = None
    """Why it ended early."""
    budget_s: float
    spent_s: float
    progress: str | None = None
    """What it is doing, or waiting for."""
    conclusion: Conclusion
    """From the experiments so far."""
    experiments: tuple[Experiment, ...]
    location: Location | None = None
    location_note: str | None = None
    """Why there is no location."""
    reduced: ReducedCase | None = None
    reduced_note: str | None = None
    created_at: datetime
    ended_at: datetime | None = None
    only_locate: bool = False
    remedies: tuple[Remedy, ...] = ()
    """The changes with which the cell has passed, the cheapest first."""
    failed_remedies: tuple[Remedy, ...] = ()
    """The recipes that were run too, and did not pass."""
    remedies_note: str | None = None
    """Says that nothing helps or that the search was cut short, and names any cause in the model."""
    masks: tuple[Mask, ...] = ()
    """The constants in the model that swamp a range."""
    sensitivities: tuple[Sensitivity, ...] = ()
    """The parts of the model that lose most by being quantized, the costliest first."""
    front_end: Experiment | None = None
    """The run through ONNX Runtime. It is not among `experiments`, where the client of 0.1.0 would refuse it."""

    @property
    def all_experiments(self) -> tuple[Experiment, ...]:
        """Lists its experiments, with the run through ONNX Runtime last."""
        return (*self.experiments, *filter(None, [self.front_end]))
