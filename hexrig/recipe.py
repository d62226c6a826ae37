"""A recipe: a precision with its quantizer, compiler and runner options."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from hexrig.errors import InputError, unknown_value
from hexrig.record import OPEN, UserRecord

# None stands for activations in floating point.
ACTIVATION_BITS: dict[str, int | None] = {
    "fp16": None,
    "8a8w": 8,
    "8a4w": 8,
    "16a16w": 16,
    "16a8w": 16,
    "16a4w": 16,
    "16a4w_block": 16,
    "16a2w": 16,
    "fp16a8w": None,
}
QUANTIZER_OPTIONS = (
    "per_channel_conv",
    "per_channel_linear",
    "per_channel_embedding",
    "observer",
    "symmetric_activations",
    "float_ops",
)


def parse_precision(text: str) -> str:
    """Gives a typed precision in its usual spelling, or refuses an unknown one."""
    precision = text.strip().lower()
    if precision not in ACTIVATION_BITS:
        raise InputError(unknown_value("precision", text, ACTIVATION_BITS))
    return precision


Precision = Annotated[str, AfterValidator(parse_precision), OPEN]
OpName = Annotated[str, StringConstraints(pattern=r"^\w+\.\w+(\.\w+)?$", max_length=120)]
PassName = Annotated[str, StringConstraints(pattern=r"^\w+$", max_length=120)]
_as_set = AfterValidator(lambda names: tuple(sorted(set(names))))


class Recipe(UserRecord):
    """How to quantize, compile and run a case: a precision, and options."""

    precision: Precision

    per_channel_conv: bool = True
    per_channel_linear: bool = False
    per_channel_embedding: bool = False
    block_size: int = Field(16, ge=1, le=4096, description="Input channels in a block, for 16a4w_block.")
    observer: Annotated[Literal["default", "minmax", "moving_average", "histogram"], OPEN] = "default"
    symmetric_activations: bool = False
    float_ops: Annotated[tuple[OpName, ...], _as_set] = Field((), description="Ops left unquantized.")

    online_prepare: bool = False
    dlbc: bool = False
    linear_to_conv2d: bool = False
    disabled_passes: Annotated[tuple[PassName, ...], _as_set] = Field(
        (), description="Class names of the QNN backend's passes to leave out."
    )
    delegate_mutable_buffers: bool = Field(
        False, description="Treat the buffers that a module updates as ExecuTorch does by default."
    )

    shared_buffer: bool = False

    @model_validator(mode="after")
    def _reset_options_without_effect(self) -> "Recipe":
        # Otherwise one program would stand under two keys, and its results would never be compared.
        unused: list[str] = [] if self.precision == "16a4w_block" else ["block_size"]
        if self.precision == "fp16":
            unused += QUANTIZER_OPTIONS
        for name in unused:
            object.__setattr__(self, name, Recipe.model_fields[name].default)
        return self

    @property
    def options(self) -> dict[str, Any]:
        """Gives the options that differ from their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"precision"})

    @property
    def key(self) -> str:
        """Gives the text that identifies the recipe, such as `8a8w` or `8a8w[per_channel_linear=true]`."""
        options = ";".join(f"{name}={_spell(value)}" for name, value in sorted(self.options.items()))
        return f"{self.precision}[{options}]" if options else self.precision


def _spell(value: object) -> str:
    if isinstance(value, list):
        return "+".join(value)
    return value if isinstance(value, str) else json.dumps(value)
