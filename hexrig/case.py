"""A case: a module, its inputs and what is expected of it."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, JsonValue, StringConstraints, Tag, model_validator

from hexrig import patterns
from hexrig.errors import InputError
from hexrig.observation import METRIC_NAME, Blob
from hexrig.recipe import Precision
from hexrig.record import ANY_SPELLING, OPEN, Record, UserRecord

MAX_ELEMENTS = 2**28
MAX_RANK = 16

CaseId = Annotated[str, StringConstraints(pattern=patterns.FILLED_LINE, max_length=200)]
Task = Annotated[Literal["classification", "embedding", "language"], ANY_SPELLING, OPEN]
Dtype = Literal["float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool"]
PerPrecision = Annotated[
    Annotated[float, Tag("<number>")] | Annotated[dict[Precision, float], Tag("<table>")],
    Discriminator(lambda value: "<table>" if isinstance(value, dict) else "<number>"),
]
CaseFiles = Annotated[Blob | None, Field(description="The uploaded manifest of the files that lie beside the case.")]


def _with_lists(value: Any) -> Any:
    return [_with_lists(item) for item in value] if isinstance(value, list | tuple) else value


# In a case file, people write tuples.
Plain = Annotated[JsonValue, BeforeValidator(_with_lists)]


class GraphRule(UserRecord):
    """An assertion on the lowered graph. The op must be there, and each of its nodes must agree."""

    op: str
    args: dict[str, Plain] = {}
    after: str | None = Field(None, description="The op that must feed it.")
    count: int | None = Field(None, ge=0, description="How many there must be; 0 forbids the op.")


MetricName = Annotated[str, StringConstraints(pattern=METRIC_NAME)]


class MetricLimits(UserRecord):
    """What the program's figure for one metric must meet."""

    min: PerPrecision | None = None
    max: PerPrecision | None = None
    max_drop: PerPrecision | None = Field(None, description="How much worse than the float module's it may be.")
    lower_is_better: bool = False
    tolerance: float | None = Field(
        None, ge=0, description="How much worse than the baseline's it may be. The default is 1% of that figure."
    )


class Expectation(UserRecord):
    """What a case must meet to pass. A threshold that is left out has its precision's default."""

    min_sqnr_db: PerPrecision | None = None
    min_sqnr_float_db: PerPrecision | None = None
    max_rms_steps: PerPrecision | None = None
    min_element_db: PerPrecision | None = None
    cpu_ops: tuple[str, ...] = Field((), description="Ops that may stay on the CPU.")
    fusions: dict[str, bool] = Field({}, description="Patterns that must, or need not, be fused.")
    graph: tuple[GraphRule, ...] = ()
    checks: tuple[Annotated[Literal["integer_reference", "matching_scales"], ANY_SPELLING, OPEN], ...] = ()
    task: Task | None = Field(None, description="What the first output is, for a task-level figure.")
    metrics: dict[MetricName, MetricLimits] = Field({}, description="For the case's metrics and its task's figures.")


ValueName = Annotated[
    Annotated[str, StringConstraints(pattern=r"^[A-Za-z]\w*$", max_length=40)] | None,
    Field(description="Arguments with the same name are one value, which several ops read."),
]


class TensorSpec(UserRecord):
    """A tensor argument: standard normal, unless it has a range or values."""

    shape: tuple[Annotated[int, Field(ge=0, le=MAX_ELEMENTS)], ...] | None = Field(None, max_length=MAX_RANK)
    dtype: Annotated[Dtype, ANY_SPELLING, OPEN] = "float32"
    range: tuple[float, float] | None = None
    step: float | None = Field(None, gt=0, description="Draw only the range's low end plus multiples of this.")
    calibration_range: tuple[float, float] | None = Field(None, description="Calibrate on this range instead.")
    values: JsonValue = None
    constant: bool = Field(False, description="A weight inside the module, not an input.")
    name: ValueName = None

    @model_validator(mode="after")
    def _is_complete(self) -> "TensorSpec":
        if self.shape is None and self.values is None:
            raise InputError("a tensor needs a shape or values")
        if (elements := math.prod(self.shape or ())) > MAX_ELEMENTS:
            raise InputError(f"it has {elements:,} elements, and the limit is {MAX_ELEMENTS:,}")
        if self.range and self.values is not None:
            raise InputError("a tensor has a range or values, not both")
        for bounds in (self.range, self.calibration_range):
            if bounds and bounds[0] > bounds[1]:
                raise InputError(f"the range {list(bounds)} runs backwards")
        if self.step and not self.range:
            raise InputError("a step needs a range")
        if self.calibration_range and (self.constant or self.shape is None):
            raise InputError("only an input with a shape can have a calibration_range")
        return self


OpName = Annotated[str, StringConstraints(pattern=patterns.ATEN_OP)]


class OpCall(UserRecord):
    """An argument that is another op's result."""

    op: OpName
    args: list["Argument"] = []
    kwargs: dict[str, "Argument"] = {}
    output: int | None = Field(None, ge=0, description="Which result, if the op has several.")
    name: ValueName = None


def _argument_kind(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "<tensors>" if any(isinstance(item, dict | TensorSpec | OpCall) for item in value) else "<plain>"
    if isinstance(value, dict):
        return "<call>" if "op" in value else "<tensor>"
    return "<call>" if isinstance(value, OpCall) else "<tensor>" if isinstance(value, TensorSpec) else "<plain>"


_Operand = Annotated[
    Annotated[TensorSpec, Tag("<tensor>")] | Annotated[OpCall, Tag("<call>")] | Annotated[None, Tag("<plain>")],
    Discriminator(_argument_kind),
]
Argument = Annotated[
    Annotated[TensorSpec, Tag("<tensor>")]
    | Annotated[OpCall, Tag("<call>")]
    | Annotated[list[_Operand], Tag("<tensors>")]
    | Annotated[JsonValue, Tag("<plain>")],
    Discriminator(_argument_kind),
]
OpCall.model_rebuild()


class OpCase(UserRecord):
    """One ATen op on seeded tensors. It runs none of the user's code."""

    id: CaseId
    op: OpName
    args: list[Argument] = []
    kwargs: dict[str, Argument] = {}
    expect: Expectation = Expectation()

    @model_validator(mode="after")
    def _names_mean_one_value(self) -> "OpCase":
        named: dict[str, TensorSpec | OpCall] = {}
        for value in values_in(self):
            if value.name and named.setdefault(value.name, value) != value:
                raise InputError(f"two different values have the name {value.name!r}")
        return self

    @property
    def calls(self) -> list["OpCase | OpCall"]:
        """Lists its calls with its own last, and a named one once."""
        found: dict[object, OpCase | OpCall] = {}

        def visit(call: OpCase | OpCall, key: object) -> None:
            for each in operands_of(call):
                if isinstance(each, OpCall) and (each.name or id(each)) not in found:
                    visit(each, each.name or id(each))
            found[key] = call

        visit(self, None)
        return list(found.values())


def operands_of(call: OpCase | OpCall) -> list[TensorSpec | OpCall]:
    """Lists the tensors and the other ops' results among a call's own arguments."""
    items = (
        item
        for value in (*call.args, *call.kwargs.values())
        for item in (value if isinstance(value, list) else [value])
    )
    return [item for item in items if isinstance(item, TensorSpec | OpCall)]


def values_in(call: OpCase | OpCall) -> Iterator[TensorSpec | OpCall]:
    """Yields a call's operands at every depth, each after its own."""
    for operand in operands_of(call):
        if isinstance(operand, OpCall):
            yield from values_in(operand)
        yield operand


class SourceCase(UserRecord):
    """The text of a case file. `expect` here replaces the one in the file."""

    id: CaseId
    source: str
    files: CaseFiles = None
    expect: Expectation | None = None


class GridCase(UserRecord):
    """Op cases for each combination of a grid's axes. Any part of it may hold `$axis`."""

    id: CaseId
    grid: dict[str, list[JsonValue] | dict[str, JsonValue]]
    op: str
    args: JsonValue = []
    kwargs: JsonValue = {}
    expect: JsonValue = {}


class ExportedCase(UserRecord):
    """An uploaded `torch.export` archive, with .npz archives of inputs."""

    id: CaseId
    pt2: Blob
    inputs: Blob
    calibration: Blob | None = None
    files: CaseFiles = None
    hooks: str | None = Field(None, description="Python source that defines labels(), metric() or quantizer().")
    expect: Expectation = Expectation()


class ProgramCase(UserRecord):
    """An uploaded, ready program, with .npz archives of inputs and of the outputs that they should give."""

    id: CaseId
    pte: Blob
    inputs: Blob
    outputs: Blob
    method: str | None = Field(None, max_length=200, description="The one to run, if the program has several.")
    expect: Expectation = Expectation()


def case_kind(value: Any) -> str:
    """Tells from its fields which kind of case a value is, as the tag of a union's branch."""
    if isinstance(value, str):
        return "<name>"
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", ())
    return next((f"<{kind}>" for kind in ("source", "pt2", "pte", "grid") if kind in fields), "<op>")


_Definition = (
    Annotated[OpCase, Tag("<op>")]
    | Annotated[SourceCase, Tag("<source>")]
    | Annotated[ExportedCase, Tag("<pt2>")]
    | Annotated[ProgramCase, Tag("<pte>")]
)
Case = Annotated[_Definition, Discriminator(case_kind)]
CaseEntry = Annotated[
    Annotated[CaseId, Tag("<name>")] | Annotated[GridCase, Tag("<grid>")] | _Definition, Discriminator(case_kind)
]


class CaseSummary(Record):
    """A built-in case, with the suites that hold it."""

    id: str
    suites: tuple[str, ...]
    definition: Case


class LeftOut(Record):
    """One of ExecuTorch's own tests that a suite has no case for."""

    id: str
    reason: str
