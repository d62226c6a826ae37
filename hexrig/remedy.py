"""The types of a triage's advice: the remedies that it ran, and what it learnt of the model on the way."""

import shlex
from typing import Annotated, Literal

from hexrig.bit_widths import BitWidths
from hexrig.observation import Executor
from hexrig.recipe import Recipe
from hexrig.record import OPEN, Record
from hexrig.result import Figure, Verdict


class Remedy(Record):
    """A change to the failing cell that was run as an ordinary cell of the whole model, with what came of it."""

    is_proven: bool
    """Whether that cell's verdict is good. Any other was tried, and is no remedy."""
    summary: str
    """What it changes, in words."""
    recipe: Recipe
    sdk: str
    arguments: tuple[str, ...]
    """For `hexrig run`, in the place of the failing cell's precision, options and SDK."""

    result: int
    verdict: Verdict
    outcome: str
    """The result's summary."""
    executor: Executor
    sqnr_db: float | None = None
    """Against the quantized graph."""
    sqnr_float_db: float | None = None
    figures: dict[str, Figure] = {}
    """The program's figure for each of the case's metrics, and for each of its task's, such as a cosine."""

    bits: BitWidths | None = None
    program_bytes: int | None = None
    partitions: int | None = None
    cpu_ops: tuple[str, ...] = ()
    """One op name for each node on the CPU."""

    @property
    def to_paste(self) -> str:
        """Gives its arguments as a shell takes them."""
        return shlex.join(self.arguments)


class Sensitivity(Record):
    """How far the outputs are from float in PyTorch if only some ops' tensors of one kind are quantized."""

    modules: str
    """A selector, as `module_precisions` takes it."""
    tensors: Annotated[Literal["activations", "weights", "constants"], OPEN]
    sqnr_db: float
