"""A recipe: a precision with its quantizer, compiler and runner options."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from hexrig import patterns
from hexrig.errors import InputError, unknown_value
from hexrig.record import ANY_SPELLING, OPEN, UserRecord, as_listed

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
    "module_precisions",
)
FLOAT = "float"
MODULE_PRECISIONS = (FLOAT, *(name for name, bits in ACTIVATION_BITS.items() if bits and "block" not in name))
MAX_MODULE_RULES = 64
MAX_WILDCARDS = 8
# A key is part of a database's indexes, and PostgreSQL takes 2,700 bytes for all of an index's columns.
MAX_KEY_BYTES = 2000
_OTHER_FORMS = [
    re.compile(form.format(a=r"(?P<activations>(fp)?\d+)", w=r"(?P<weights>\d+)") + "(?P<block>block|)")
    for form in ("w{w}a{a}", "a{a}w{w}", "{w}w{a}a")
]
_SELECTOR = re.compile(r"(?P<modules>\.|[\w*-]+(\.[\w*-]+)*)(/(?P<op>\*|\w+\.\w+(\.\w+)?))?")


def _usual_spelling(text: str) -> str:
    """Spells a precision as ExecuTorch does, with the activations first: W8A16 is 16a8w."""
    word = re.sub(r"[\s_-]", "", text).lower()
    if found := next(filter(None, (form.fullmatch(word) for form in _OTHER_FORMS)), None):
        word = f"{found['activations']}a{found['weights']}w{found['block']}"
    return str(as_listed("fp16" if word == "float16" else word, ACTIVATION_BITS))


def parse_precision(text: str) -> str:
    """Gives a typed precision in its usual spelling, or refuses an unknown one."""
    precision = _usual_spelling(text)
    if precision not in ACTIVATION_BITS:
        raise InputError(unknown_value("precision", text, ACTIVATION_BITS))
    return precision


def _module_rule(text: str) -> str:
    """Gives a typed `MODULES:PRECISION` in its usual spelling, or refuses it."""
    selector, colon, typed = (part.strip() for part in text.rpartition(":"))
    if not (colon and (parts := _SELECTOR.fullmatch(selector))):
        raise InputError(f"{text!r} is not MODULES:PRECISION or MODULES/OP:PRECISION, such as encoder.layer.3:16a8w")
    if (precision := _usual_spelling(typed)) not in MODULE_PRECISIONS:
        raise InputError(f"a module's precision can't be {typed!r}; it can be {', '.join(MODULE_PRECISIONS)}")
    if selector.count("*") > MAX_WILDCARDS:
        raise InputError(f"{selector} has more than {MAX_WILDCARDS} wildcards")
    # A module stands for all within it, and whoever writes `layer.3.*` means the ops of layer 3 itself too.
    return f"{selector if parts['op'] else selector.removesuffix('.*')}:{precision}"


def _cpu_op(text: str) -> str:
    parts = _SELECTOR.fullmatch(text if "/" in text else f"./{text}")
    if not parts or parts["op"] == "*" or text.count("*") > MAX_WILDCARDS:
        raise InputError(f"{text!r} is not OP or MODULES/OP, such as aten.gelu or encoder.layer.*.mlp/aten.gelu")
    return text


def _one_precision_each(rules: tuple[str, ...]) -> tuple[str, ...]:
    selectors = [rule.partition(":")[0] for rule in rules]
    if twice := [each for each in selectors if selectors.count(each) > 1]:
        raise InputError(f"{twice[0]} is given two precisions")
    return rules


Precision = Annotated[str, AfterValidator(parse_precision), OPEN]
OpName = Annotated[str, StringConstraints(pattern=patterns.ANY_OP, max_length=120)]
PassName = Annotated[str, StringConstraints(pattern=r"^\w+$", max_length=120)]
ModuleRule = Annotated[str, StringConstraints(max_length=300), AfterValidator(_module_rule)]
CpuRule = Annotated[str, StringConstraints(max_length=300), AfterValidator(_cpu_op)]
_as_set = AfterValidator(lambda names: tuple(sorted(set(names))))


class Recipe(UserRecord):
    """How to quantize, compile and run a case: a precision, and options."""

    precision: Precision

    per_channel_conv: bool = True
    per_channel_linear: bool = False
    per_channel_embedding: bool = False
    block_size: int = Field(16, ge=1, le=4096, description="Input channels in a block, for 16a4w_block.")
    observer: Annotated[Literal["default", "minmax", "moving_average", "histogram"], ANY_SPELLING, OPEN] = "default"
    symmetric_activations: bool = False
    float_ops: Annotated[tuple[OpName, ...], _as_set] = Field((), description="Ops left unquantized.")
    module_precisions: Annotated[tuple[ModuleRule, ...], _as_set, AfterValidator(_one_precision_each)] = Field(
        (), max_length=MAX_MODULE_RULES, description="Other precisions for some modules, each as MODULES:PRECISION."
    )

    cpu_ops: Annotated[tuple[CpuRule, ...], _as_set] = Field(
        (), max_length=MAX_MODULE_RULES, description="Ops kept on the CPU, each as OP or MODULES/OP."
    )
    online_prepare: bool = False
    dlbc: bool = False
    linear_to_conv2d: bool = False
    disabled_passes: Annotated[tuple[PassName, ...], _as_set] = Field(
        (), description="Class names of the QNN backend's passes to leave out."
    )
    delegate_mutable_buffers: bool = Field(
        False, description="Treat the buffers that a module updates as ExecuTorch does by default."
    )

    share_weights: bool = Field(False, description="Store the methods' weights once. Only a phone can load that.")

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

    @model_validator(mode="after")
    def _key_fits(self) -> "Recipe":
        if (self.module_precisions or self.cpu_ops) and (size := len(self.key.encode())) > MAX_KEY_BYTES:
            raise InputError(f"the recipe's key has {size:,} bytes, and can have {MAX_KEY_BYTES:,}; use * for modules")
        return self

    def changed(self, **options: object) -> "Recipe":
        """Gives this recipe with other values for some options, or with another precision."""
        return Recipe.model_validate({"precision": self.precision} | self.options | options)

    @property
    def options(self) -> dict[str, Any]:
        """Gives the options that differ from their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"precision"})

    @property
    def key(self) -> str:
        """Gives the text that identifies the recipe, such as `8a8w` or `8a8w[per_channel_linear=true]`."""
        options = ";".join(f"{name}={_spell(value)}" for name, value in sorted(self.options.items()))
        return f"{self.precision}[{options}]" if options else self.precision


LIST_OPTIONS = frozenset(name for name, field in Recipe.model_fields.items() if field.default == ())


def swept(recipes: Iterable[Recipe], options: Mapping[str, Sequence[object]]) -> list[Recipe]:
    """Gives each recipe with every combination of the options' values, and each outcome only once."""
    combinations = [dict(zip(options, values, strict=True)) for values in product(*options.values())]
    found = (recipe.changed(**each) if each else recipe for recipe in recipes for each in combinations)
    return list({recipe.key: recipe for recipe in found}.values())


def _spell(value: object) -> str:
    if isinstance(value, list):
        return "+".join(value)
    return value if isinstance(value, str) else json.dumps(value)
