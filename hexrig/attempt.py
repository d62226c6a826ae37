"""An attempt at one of a cell's steps, as the API shows it."""

from datetime import datetime
from typing import Annotated, Literal

from hexrig.observation import Executor, Observation
from hexrig.record import OPEN, OpenEnum, Record


class AttemptOutcome(OpenEnum):
    """How an attempt ended."""

    OBSERVED = "observed"
    REUSED = "reused"
    """An earlier attempt's observation stands for it."""
    LAB_FAULT = "lab_fault"
    LOST = "lost"
    """Its lease expired."""


class Attempt(Record):
    """One try at compiling, running or scoring a cell: who made it, and what was observed."""

    step: Annotated[Literal["compile", "execute", "score"], OPEN]
    outcome: AttemptOutcome
    holder: str
    executor: Executor
    serial: str | None
    fault: str | None
    observation: Observation | None
    ended_at: datetime
