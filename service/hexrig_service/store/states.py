"""The states and kinds of steps and leases. `queue.steps` and `queue.leases` say how each state is reached."""

from enum import StrEnum

from hexrig.job import JobState

WORKER_QUEUE = "worker"
"""The queue of steps for workers. A step for a phone is in the queue that has its SoC's name."""
ACTIVE_JOB_STATES = (JobState.QUEUED, JobState.RUNNING)
MAX_ATTEMPTS = 3


class StepState(StrEnum):
    """Where a step, or a triage's study, is on its way from the queue to its end."""

    QUEUED = "queued"
    LEASED = "leased"
    WAITING = "waiting"
    UNJUDGED = "unjudged"
    DONE = "done"
    CANCELLED = "cancelled"


class Deletion(StrEnum):
    """Why a job's cells are being deleted, or that they have been."""

    MISTAKEN = "mistaken"
    OLD = "old"
    DONE = "done"


class LeaseKind(StrEnum):
    """What a lease was granted for. Each kind has a module in `hexrig_service.work`."""

    STEPS = "steps"
    PROOF = "proof"
    KNOWN_GOOD = "known_good"
    STUDY = "study"
    DRAW = "draw"
    """A worker's making of cases for a hunt."""
    DUMP = "dump"
    """A phone's run of the program with which a study dumps the HTP's tensors."""
    CHECK = "check"
    """A phone's run of the known-good program, or the remedy after a failed one."""
    UNRECORDED = "unrecorded"
    """A worker's lease without a job, which had ended before kinds were stored."""


class LeaseState(StrEnum):
    """Whether a lease is still held, or else how it ended."""

    HELD = "held"
    RELEASED = "released"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
