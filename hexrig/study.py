"""The findings of a study: the part of a triage that a worker does under one lease, and reports as it goes."""

from typing import Annotated, Any, Literal

from pydantic import Field

from hexrig.findings import Experiment, Location, Mask, Outcome, ReducedCase
from hexrig.observation import Blob, Executor, Tensor, TensorDump, TensorType
from hexrig.record import OPEN, Record
from hexrig.remedy import Sensitivity

# A case's code could write a ranking's file too.
MAX_RANKED = 32


class DumpProgram(Record):
    """The failing cell, compiled so that a phone gives the tensors inside it, with the samples to run."""

    program: Blob
    samples: tuple[tuple[Tensor, ...], ...]
    outputs: tuple[TensorType, ...]
    intermediate_bytes: int
    legend: Blob
    """JSON that only the pipeline reads: the node, the layout and the scale of each of the dump's tensors."""


class PhoneDump(Record):
    """The tensors that a phone gave for a `DumpProgram`."""

    serial: str
    executor: Executor
    tensors: TensorDump


class OnnxCase(Record):
    """An ONNX model with which the SDK shows a fault without ExecuTorch, with one sample and PyTorch's outputs."""

    model: Blob
    options: dict[str, str]
    """For ONNX Runtime's QNN provider."""
    inputs: tuple[Tensor, ...]
    expected: tuple[Tensor, ...]


class Rung(Record):
    """Changes to the failing recipe, with the figures of the graph that they quantize to, in PyTorch."""

    changes: dict[str, Any]
    sqnr_db: float = Field(allow_inf_nan=False)
    """Against the float module, at its worst over outputs and samples."""
    metrics: dict[str, float | None] = {}


class Ranking(Record):
    """What quantizing costs in each part of a model, and the recipes that lose less, the cheapest first."""

    rungs: tuple[Rung, ...] = Field((), max_length=MAX_RANKED)
    sensitivities: tuple[Sensitivity, ...] = Field((), max_length=MAX_RANKED)
    masks: tuple[Mask, ...] = Field((), max_length=MAX_RANKED)
    is_complete: bool = True
    """Whether it ended before its time did."""


class Study(Record):
    """What a study has found so far. A step is done once it has its finding, or a note of why there is none."""

    portable: Experiment | None = None
    location: Location | None = None
    location_note: str | None = None
    reduced: ReducedCase | None = None
    reduced_note: str | None = None
    only_locate: bool | None = None
    """Whether its triage only locates. The other steps then start with their notes, so a worker need not know it."""
    dump_program: DumpProgram | None = None
    """Only for wrong numbers from a phone. `location` is the emulator's until a phone has run this."""
    phone_dump: PhoneDump | None = None
    phone_note: str | None = None
    """Why no phone's tensors were read."""
    remedy_search: Annotated[Literal["open", "ended"], OPEN] | None = None
    """How far its triage's search for remedies is, if it has one. The service sets it."""
    without_remedies: bool | None = None
    """Whether its triage was told to seek none."""
    ranking: Ranking | None = None
    ranking_note: str | None = None
    front_end: Experiment | None = None
    """The run through ONNX Runtime. The service starts it as `waiting` where it is wanted."""
    onnx_case: OnnxCase | None = None
    is_brief: bool | None = None
    """Whether its triage was told to be brief."""

    @property
    def awaits_front_end(self) -> bool:
        """Tells whether ONNX Runtime has yet to run the case."""
        return self.front_end is not None and self.front_end.outcome is Outcome.WAITING

    @property
    def awaits_ranking(self) -> bool:
        """Tells whether the search for remedies needs a ranking, and has none yet."""
        return self.remedy_search == "open" and not (self.ranking or self.ranking_note)

    @property
    def lacks_phones_figures(self) -> bool:
        """Tells whether the fault was to be located from a phone's tensors, and has not been."""
        return self.dump_program is not None and not (self.location and self.location.serial)

    @property
    def awaits_phone(self) -> bool:
        """Tells whether a phone has yet to run the dump's program."""
        return self.dump_program is not None and not (self.phone_dump or self.phone_note)

    @property
    def is_located(self) -> bool:
        """Tells whether the search for the first bad node is done."""
        return bool(self.phone_note if self.lacks_phones_figures else self.location or self.location_note)

    @property
    def is_reduced(self) -> bool:
        """Tells whether the search for the smallest case is done."""
        return bool(self.reduced_note or (self.reduced and self.reduced.is_minimal))

    @property
    def is_complete(self) -> bool:
        """Tells whether all steps are done."""
        is_waiting = self.awaits_ranking or self.awaits_front_end
        return self.portable is not None and self.is_located and self.is_reduced and not is_waiting

    def with_news(self, news: "Study") -> "Study":
        """Adds newly reported findings.

        A search that starts again after a lost lease does not replace a smaller case that the earlier one found.
        """
        changes = {name: value for name, value in news if value is not None}
        old, new = self.reduced, news.reduced
        if old and new and not new.is_minimal and len(new.nodes) > len(old.nodes):
            del changes["reduced"]
        return self.model_copy(update=changes)
