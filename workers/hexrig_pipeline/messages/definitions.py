"""Recipes and the definitions of cases, as the worker sends them: with every default filled in.

A case comes without its `expect`, since the pipeline judges nothing. The kinds of case are final, so that mypy tells
them apart by a test such as `"pt2" in definition`.
"""

from typing import Any, Literal, TypeAlias, TypedDict, final

from hexrig_pipeline.messages.tensors import Blob


class Recipe(TypedDict):
    """A precision with its quantizer, compiler and runner options."""

    precision: str
    per_channel_conv: bool
    per_channel_linear: bool
    per_channel_embedding: bool
    block_size: int
    observer: Literal["default", "minmax", "moving_average", "histogram"]
    symmetric_activations: bool
    float_ops: list[str]
    module_precisions: list[str]
    cpu_ops: list[str]
    online_prepare: bool
    dlbc: bool
    linear_to_conv2d: bool
    disabled_passes: list[str]
    delegate_mutable_buffers: bool
    share_weights: bool
    shared_buffer: bool


@final
class TensorSpec(TypedDict):
    """Says how to make a tensor argument of an op case."""

    shape: list[int] | None
    dtype: str
    range: list[float] | None
    step: float | None
    calibration_range: list[float] | None
    values: Any
    constant: bool
    name: str | None


@final
class OpCall(TypedDict):
    """An argument that is another op's result."""

    op: str
    args: list["Argument"]
    kwargs: dict[str, "Argument"]
    output: int | None
    name: str | None


Argument: TypeAlias = TensorSpec | OpCall | list["Argument"] | str | float | bool | None


@final
class OpCase(TypedDict):
    """A case that calls one ATen op on seeded tensors."""

    id: str
    op: str
    args: list[Argument]
    kwargs: dict[str, Argument]


@final
class SourceCase(TypedDict):
    """A case that is the text of a case file."""

    id: str
    source: str
    files: Blob | None


@final
class ExportedCase(TypedDict):
    """A case that is a `torch.export` archive, with .npz archives of inputs."""

    id: str
    pt2: Blob
    inputs: Blob
    calibration: Blob | None
    files: Blob | None
    hooks: str | None


@final
class ProgramCase(TypedDict):
    """A case that is a ready program, with .npz archives of inputs and of the outputs that they should give."""

    id: str
    pte: Blob
    inputs: Blob
    outputs: Blob
    method: str | None


ModuleDefinition: TypeAlias = OpCase | SourceCase | ExportedCase
"""The kinds of case that have a module to compile."""
Definition: TypeAlias = ModuleDefinition | ProgramCase
