"""A case: a module, its inputs and what is expected of it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, JsonValue, StringConstraints, Tag, model_validator

from hexrig.errors import InputError
from hexrig.recipe import Precision
from hexrig.record import Record, UserRecord

CaseId = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=200)]
PerPrecision = Annotated[
    Annotated[float, Tag("<number>")] | Annotated[dict[Precision, float], Tag("<table>")],
    Discriminator(lambda value: "<table>" if isinstance(value, dict) else "<number>"),
]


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


class Expectation(UserRecord):
    min_sqnr_db: PerPrecision | None = None
    min_sqnr_float_db: PerPrecision | None = None
    max_rms_steps: PerPrecision | None = None
    min_element_db: PerPrecision | None = None
    cpu_ops: tuple[str, ...] = Field((), description="Ops that may stay on the CPU.")
    fusions: dict[str, bool] = Field({}, description="Patterns that must, or need not, be fused.")
    graph: tuple[GraphRule, ...] = ()
    checks: tuple[Literal["integer_reference", "matching_scales"], ...] = ()


class TensorSpec(UserRecord):
    """A tensor argument: standard normal, unless it has a range or values."""

    shape: tuple[Annotated[int, Field(ge=0)], ...] | None = None
    dtype: Literal["float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool"] = "float32"
    range: tuple[float, float] | None = None
    values: JsonValue = None
    constant: bool = Field(False, description="A weight inside the module, not an input.")

    @model_validator(mode="after")
    def _is_complete(self) -> "TensorSpec":
        if self.shape is None and self.values is None:
            raise InputError("a tensor needs a shape or values")
        if self.range and self.values is not None:
            raise InputError("a tensor has a range or values, not both")
        if self.range and self.range[0] > self.range[1]:
            raise InputError(f"the range {list(self.range)} runs backwards")
        return self


def _argument_kind(value: Any) -> str:
    items = value if isinstance(value, list | tuple) else [value]
    if not any(isinstance(item, dict | TensorSpec) for item in items):
        return "<plain>"
    return "<tensors>" if items is value else "<tensor>"


Argument = Annotated[
    Annotated[TensorSpec, Tag("<tensor>")]
    | Annotated[list[TensorSpec | None], Tag("<tensors>")]
    | Annotated[JsonValue, Tag("<plain>")],
    Discriminator(_argument_kind),
]


class OpCase(UserRecord):
    """One ATen op on seeded tensors. It runs none of the user's code."""

    id: CaseId
    op: Annotated[str, StringConstraints(pattern=r"^aten\.[A-Za-z_]\w*(\.[A-Za-z]\w*)?$")]
    args: list[Argument] = []
    kwargs: dict[str, Argument] = {}
    expect: Expectation = Expectation()


class SourceCase(UserRecord):
    """The text of a case file. `expect` here replaces the one in the file."""

    id: CaseId
    source: str
    expect: Expectation | None = None


def case_kind(value: Any) -> str:
    if isinstance(value, str):
        return "<name>"
    has_source = "source" in value if isinstance(value, dict) else isinstance(value, SourceCase)
    return "<source>" if has_source else "<op>"


Case = Annotated[Annotated[OpCase, Tag("<op>")] | Annotated[SourceCase, Tag("<source>")], Discriminator(case_kind)]
CaseEntry = Annotated[
    Annotated[CaseId, Tag("<name>")] | Annotated[OpCase, Tag("<op>")] | Annotated[SourceCase, Tag("<source>")],
    Discriminator(case_kind),
]


class CaseSummary(Record):
    id: str
    suites: tuple[str, ...]
    definition: Case
