"""The file that a ranking leaves for the worker. It mirrors `hexrig.study.Ranking`."""

from typing import Literal, TypedDict

from hexrig_pipeline.messages.studies import SourceLine


class Sensitivity(TypedDict):
    """How far the outputs are from float if only some ops' tensors of one kind are quantized."""

    modules: str
    tensors: Literal["activations", "weights", "constants"]
    sqnr_db: float


class Mask(TypedDict):
    """An op that puts in a huge constant, with how far the outputs are from float if only its tensors are quantized."""

    name: str
    op: str
    module: str
    source: SourceLine | None
    sqnr_db: float


class Rung(TypedDict):
    """Changes to the failing recipe, with the figures of the graph that they quantize to."""

    changes: dict[str, object]
    sqnr_db: float
    metrics: dict[str, float | None]


class Ranking(TypedDict):
    """All that a ranking has found so far. The rungs are in the order of their cost."""

    rungs: list[Rung]
    sensitivities: list[Sensitivity]
    masks: list[Mask]
    is_complete: bool
