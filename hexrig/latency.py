"""The types for timing a program on a phone: what a job asks for, and the figures that it gets."""

from typing import Annotated, Literal

from pydantic import Field

from hexrig.record import ANY_SPELLING, OPEN, Record, UserRecord

PerformanceMode = Literal[
    "default",
    "sustained_high_performance",
    "burst",
    "high_performance",
    "power_saver",
    "low_power_saver",
    "high_power_saver",
    "low_balanced",
    "balanced",
]
"""In the order of the numbers that ExecuTorch gives them."""


class LatencyRequest(UserRecord):
    """How to time a program on a phone."""

    warm_up: int = Field(5, ge=0, le=1000, description="Runs before the first sample.")
    samples: int = Field(30, ge=1, le=1000)
    performance_mode: Annotated[PerformanceMode, ANY_SPELLING, OPEN] = "burst"
    per_op: bool = Field(False, description="Also read each op's cycles, in a run of its own.")


class OpCycles(Record):
    """The HTP cycles that one op took."""

    name: str
    cycles: int


class MethodLatency(Record):
    """How long one method of a script took."""

    name: str
    samples_ms: tuple[float, ...]
    median_ms: float
    p90_ms: float
    load_ms: float


class Latency(Record):
    """How long a program took on a phone, and under what conditions.

    With a script, the samples are those of `method`, and `load_ms` is for all methods.
    """

    samples_ms: tuple[float, ...]
    median_ms: float
    p90_ms: float
    load_ms: float | None
    warm_up: int
    performance_mode: Annotated[PerformanceMode, OPEN]
    temperature_before_c: float | None
    temperature_after_c: float | None
    ops: tuple[OpCycles, ...] = ()
    peak_memory_bytes: int | None = None
    """The most that the runner's process had resident. Only hexrig's runner tells it."""
    method: str | None = None
    """The method that a script calls most often."""
    methods: tuple[MethodLatency, ...] = ()
    first_token_ms: float | None = None
    """From the start of the prompt to the first best token, with the methods loaded."""
    tokens_per_s: float | None = None
    """Of the best tokens after the first."""
