"""A job: the cells that someone asked for."""

from collections.abc import Iterable
from datetime import datetime
from math import prod
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, ValidationError, model_validator

from hexrig import patterns
from hexrig.case import CaseEntry
from hexrig.cell import RunOn
from hexrig.devices import Tag
from hexrig.errors import InputError, unknown_value
from hexrig.known_issue import MAX_ISSUES, KnownIssue
from hexrig.latency import LatencyRequest
from hexrig.recipe import LIST_OPTIONS, Precision, Recipe, swept
from hexrig.record import ANY_SPELLING, OpenEnum, Record, UserRecord, as_listed, field_errors
from hexrig.result import CompilePath, Verdict
from hexrig.toolchain import BuildName, Toolchain
from hexrig.values.counts import counted
from hexrig.values.durations import DAY_S
from hexrig.values.memory import in_megabytes
from hexrig.values.sdks import version_as_text
from hexrig.values.socs import DEFAULT_SOC, Soc

MAX_CELLS = 200_000
MAX_CASE_ENTRIES = 50_000
MAX_ON_AXIS = 100
SHOWN_ENTRIES = 20
FIELDS_FOR_PHONES = ("serial", "tags", "pool", "runtime_sdk", "latency")
FIELDS_FOR_BASELINES = ("fill_baseline", "fail_on_drift")
DEFAULT_PRECISIONS = ("fp16", "8a8w")


def _label_pair(text: str) -> str:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{text!r} is not KEY=VALUE")
    return f"{key.strip()}={value.strip()}"


def _values_to_sweep(options: dict[str, Any]) -> dict[str, list[Any]]:
    """Gives each option with a list of its values, where one value may stand for a list of one."""
    names = [name for name in Recipe.model_fields if name != "precision"]
    found: dict[str, list[Any]] = {}
    for typed, given in options.items():
        if (name := as_listed(typed, names)) not in names:
            raise InputError(unknown_value("option", name, names))
        if name in found:
            raise InputError(f"{name} is given twice; give it a list of values to sweep it")
        values = list(given) if isinstance(given, list | tuple) else [given]
        if name in LIST_OPTIONS and all(isinstance(each, str) for each in values):
            values = [values]
        if not values:
            raise InputError(f"{name} has no value")
        found[name] = values
    if (count := prod(map(len, found.values()))) > MAX_ON_AXIS:
        raise InputError(f"they make {count:,} recipes, and a job can have {MAX_ON_AXIS}")
    return found


Text = Annotated[str, StringConstraints(pattern=patterns.ONE_LINE, max_length=200)]
LabelKey = Annotated[str, StringConstraints(strip_whitespace=True, pattern=patterns.TAG, max_length=80)]
LabelValue = Annotated[Text, AfterValidator(str.strip)]


class JobRequest(UserRecord):
    """The cells to run: every case with every recipe, SoC, SDK and build."""

    name: Text | None = None
    labels: dict[LabelKey, LabelValue] = Field({}, max_length=50)
    cases: list[CaseEntry] = Field(
        min_length=1, max_length=MAX_CASE_ENTRIES, description="Ids, globs, `suite:NAME`, or definitions."
    )
    precisions: list[Precision] | None = Field(
        None,
        min_length=1,
        max_length=MAX_ON_AXIS,
        description="With default options. Without this and `recipes`: fp16 and 8a8w.",
    )
    recipes: list[Recipe] = Field([], max_length=MAX_ON_AXIS, description="Precisions with options.")
    options: Annotated[dict[str, Any], AfterValidator(_values_to_sweep)] = Field(
        {}, description="Options for every recipe, each with a value, or with a list of values to sweep."
    )
    socs: list[Soc] = Field([DEFAULT_SOC], min_length=1, max_length=MAX_ON_AXIS)
    sdks: list[Annotated[Text, BeforeValidator(version_as_text)]] = Field(
        ["latest"], min_length=1, max_length=MAX_ON_AXIS
    )
    builds: list[BuildName] | None = Field(None, min_length=1, max_length=MAX_ON_AXIS)
    run_on: RunOn = RunOn.EMULATOR
    baseline: str | None = Field(None, max_length=2000, description="A selector; see /jobs/{id}/changes.")
    fill_baseline: bool = Field(False, description="Run the cells that the baseline lacks, as part of this job.")
    confirm: bool | None = Field(
        None, description="Run each new failure again before the job ends. The default with a baseline."
    )
    fail_on_drift: bool = Field(False, description="A drifted cell fails the gate too.")
    known_issues: list[KnownIssue] = Field([], max_length=MAX_ISSUES, description="They hold for this job alone.")
    concurrency_group: Text | None = Field(
        None, min_length=1, description="Cancel this submitter's older jobs of the same group."
    )
    priority: int = Field(0, ge=-100, le=100, description="Higher goes first.")
    fresh: bool = Field(False, description="Compile and run everything, reusing nothing.")
    rerun_every: int | None = Field(
        None, ge=1, le=365, description="For a nightly: run each cell afresh on one day in this many, in rotation."
    )
    plain: bool = Field(False, description="Share no work between cells.")
    trace: bool = Field(False, description="Note the lines of the backend that each cell runs; see /jobs/{id}/reach.")
    timeout_s: float | None = Field(None, gt=0, le=DAY_S, description="For each stage of a cell.")
    memory_mb: Annotated[int, Field(gt=0, le=2**22), BeforeValidator(in_megabytes)] | None = Field(
        None, description="Resident memory of a cell. Text such as `8G` will do too."
    )
    unserved_timeout_s: float | None = Field(
        None, ge=0, le=30 * DAY_S, description="How long cells wait while nobody could serve them."
    )
    queue_timeout_s: float | None = Field(
        None, gt=0, le=30 * DAY_S, description="How long after submission cells may still wait for their turn."
    )
    serial: Text | None = Field(None, min_length=1, description="Only this phone.")
    tags: list[Tag] = Field([], max_length=50, description="Only phones with all of these tags.")
    pool: Tag | None = Field(None, description="Only this pool's phones, instead of the default pool's.")
    runtime_sdk: Annotated[Text, BeforeValidator(version_as_text)] | None = Field(
        None, min_length=1, description="The SDK that phones run the programs with, instead of the one that compiled."
    )
    latency: LatencyRequest | None = None

    @model_validator(mode="after")
    def _phone_fields_need_phones(self) -> "JobRequest":
        if self.run_on is not RunOn.DEVICE and (given := [name for name in FIELDS_FOR_PHONES if getattr(self, name)]):
            raise InputError(f"{given[0]} is for phones, so run_on must be device, not {self.run_on}")
        return self

    @model_validator(mode="after")
    def _baseline_fields_need_one(self) -> "JobRequest":
        if self.baseline is None and (given := [name for name in FIELDS_FOR_BASELINES if getattr(self, name)]):
            raise InputError(f"{given[0]} needs a baseline")
        return self

    @model_validator(mode="after")
    def _options_make_recipes(self) -> "JobRequest":
        try:
            count = len(self.all_recipes()) if self.options else 0
        except ValidationError as error:
            raise InputError(str(field_errors(error.errors())[0]), "options") from error
        if count > MAX_ON_AXIS:
            raise InputError(f"they make {count:,} recipes, and a job can have {MAX_ON_AXIS}", "options")
        return self

    def all_recipes(self) -> list[Recipe]:
        """Gives the recipes that `precisions`, `recipes` and `options` make together, each once."""
        precisions = self.precisions or (() if self.recipes else DEFAULT_PRECISIONS)
        return swept([*(Recipe(precision=precision) for precision in precisions), *self.recipes], self.options)

    def recipes_at(self, own_precision: str | None) -> list[Recipe]:
        """Gives the recipes for a case. One with a precision of its own runs at that alone, or not at all."""
        if own_precision and not (self.precisions or self.recipes):
            return swept([Recipe(precision=own_precision)], self.options)
        return [recipe for recipe in self.all_recipes() if own_precision in (None, recipe.precision)]


Rerun = Literal["all", "failures", "failed", "unfinished"]


class CellCount(Record):
    """How many cases and cells a job would have."""

    cases: int
    cells: int


class Asked(Record):
    """What a job was asked to run."""

    cases: tuple[str, ...]
    """The first few ids, globs and suites, as they were given."""
    more_cases: int = 0
    """How many more entries there were."""
    recipes: tuple[str, ...]

    @classmethod
    def of(cls, cases: Iterable[str], recipes: Iterable[str]) -> "Asked":
        """Sums up a job's entries and recipes, each once."""
        entries = tuple(dict.fromkeys(cases))
        more = len(entries[SHOWN_ENTRIES:])
        return cls(cases=entries[:SHOWN_ENTRIES], more_cases=more, recipes=tuple(dict.fromkeys(recipes)))

    @property
    def cases_in_words(self) -> str:
        """Lists the cases, and counts those that it leaves out."""
        return ", ".join(self.cases) + (f" and {self.more_cases:,} more" if self.more_cases else "")


class RerunRequest(UserRecord):
    """A request to run an ended job's cells again, as a new job."""

    only: Annotated[Rerun, ANY_SPELLING] = Field(
        "all",
        description="`failed` is each cell that fails, or fails the gate. `unfinished` is each that has no verdict, "
        "or no answer. `failures` is both.",
    )
    fresh: bool = Field(True, description="Reuse nothing. With reuse, most failures would only be read again.")


class PruneRequest(UserRecord):
    """A request to delete the old jobs of which no result is still in use."""

    older_than_days: int = Field(ge=1, le=36_500, description="Since the job ended.")
    dry_run: bool = Field(False, description="Only name them.")


class Pruned(Record):
    """The jobs that a pruning deletes."""

    jobs: list[str]
    cells: int


class JobState(OpenEnum):
    """How far a job has come."""

    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        """Tells whether the job has finished or was cancelled."""
        return self in (JobState.FINISHED, JobState.CANCELLED)


class JobFilter(UserRecord):
    """Which jobs to list. A job must meet all that is given."""

    state: list[JobState] = Field([], description="Any of these.")
    label: list[Annotated[str, StringConstraints(pattern=patterns.ONE_LINE), AfterValidator(_label_pair)]] = Field(
        [], max_length=50, description="KEY=VALUE."
    )
    name: Text | None = Field(None, description="A part of the name, in any letter case.")
    search: Text = Field("", description="Words or globs, each in the job's name, id, labels or cases.")
    submitter: Text | None = None
    concurrency_group: Text | None = None
    since: datetime | None = Field(None, description="Submitted then or later; in UTC unless it says otherwise.")


class Purpose(OpenEnum):
    """Why the service ran cells of its own accord: more of them for a job, or those of a hunt or a triage."""

    BASELINE = "baseline"
    CONFIRMATION = "confirmation"
    HUNT = "hunt"
    TRIAGE = "triage"


class FollowUp(Record):
    """More cells that the service ran for a job, to fill its baseline or to confirm its failures."""

    id: str
    """A job of its own, with its own results."""
    purpose: Purpose
    cells: int
    judged: int


STAGE_WORDS = {
    "setup": "setting up",
    "case": "running in PyTorch",
    "export": "exporting",
    "quantize": "quantizing",
    "lower": "lowering",
    "compile": "compiling",
    "execute": "running the program",
    "score": "scoring",
}


class RunningCell(Record):
    """A cell that a worker or phone has been at for some seconds, with the others that share its lease."""

    case: str
    recipe: str
    cells: int
    """How many cells the lease has left."""
    stage: str
    """Such as `export`, `quantize` or `lower`. Where the holder tells none, it is the step: `compile` or `execute`."""
    task: str | None = None
    """What the worker is preparing, during `setup`."""
    stage_s: float | None = None
    elapsed_s: float
    """Since the lease began."""

    @property
    def activity(self) -> str:
        """Says what is being done, in a few words."""
        return self.task or STAGE_WORDS.get(self.stage, self.stage)


class PathCount(Record):
    """How many of a job's cells were compiled on one path, for one reason."""

    path: CompilePath
    reason: str | None = None
    cells: int

    def __str__(self) -> str:
        count = f"{counted(self.cells, 'cell')} on the {self.path} path."
        return f"{count} {self.reason}" if self.reason else count


class Job(Record):
    """A submitted job, with its state and its counts so far."""

    id: str
    state: JobState
    name: str | None
    labels: dict[str, str]
    run_on: RunOn
    baseline: str | None
    priority: int = 0
    queue_deadline: datetime | None = None
    """Cells that are still waiting for their turn then end as `infra_error`."""
    cells: int
    verdicts: dict[Verdict, int]
    """How many cells have each verdict so far."""
    paths: tuple[PathCount, ...] = ()
    """Which path its cells have taken so far, and why."""
    waiting: tuple[str, ...] = ()
    """Why nobody can serve some of its cells at present."""
    running: tuple[RunningCell, ...] = ()
    """Its cells that are taking long, and those of its follow-ups."""
    reason: str | None = None
    """Why the service cancelled it."""
    toolchains: tuple[Toolchain, ...] = ()
    submitter: str | None = None
    concurrency_group: str | None = None
    cancelled_by: str | None = None
    """The name of the token that cancelled it."""
    asked: Asked | None = None
    """None for a job from before this was kept."""
    rerun_of: str | None = None
    reruns: tuple[str, ...] = ()
    """The jobs that ran its cells again, oldest first."""
    follow_ups: tuple[FollowUp, ...] = ()
    """The job ends only after these have."""
    follow_up_of: str | None = None
    created_at: datetime
    ended_at: datetime | None


Item = TypeVar("Item")


class Page(Record, Generic[Item]):
    """One page of a list. `next` is the address of the following page, if there is one."""

    items: list[Item]
    next: str | None = None
