"""The states of steps and leases. `steps` and `leases` say how each is reached."""

from enum import StrEnum

from hexrig.job import JobState

WORKER_QUEUE = "worker"
"""The queue of steps for workers. A step for a phone is in the queue that has its SoC's name."""
ACTIVE_JOB_STATES = (JobState.QUEUED, JobState.RUNNING)
MAX_ATTEMPTS = 3


class StepState(StrEnum):
    QUEUED = "queued"
    LEASED = "leased"
    WAITING = "waiting"
    DONE = "done"
    CANCELLED = "cancelled"


class LeaseState(StrEnum):
    HELD = "held"
    RELEASED = "released"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
