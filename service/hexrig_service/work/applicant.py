"""Describes a worker or agent that is asking for work, for the modules that may grant it a lease."""

from dataclasses import dataclass
from functools import cached_property

from hexrig.runtime.settings import Settings
from hexrig.work import Batch, Claim, Limits
from hexrig_service.lab.ability_matching import Able
from hexrig_service.queue import leases
from hexrig_service.store.database import Transaction
from hexrig_service.store.rows import LeaseRow
from hexrig_service.store.states import LeaseKind

Granted = tuple[LeaseRow, Batch]


@dataclass
class Applicant:
    """A claim within the transaction that answers it."""

    tx: Transaction
    claim: Claim
    owner: str
    """The name of its bearer token."""
    settings: Settings

    @cached_property
    def able(self) -> Able:
        """Tells which work it can do."""
        return Able(self.tx, self.claim)

    @property
    def limits(self) -> Limits:
        """Gives the limits for work that belongs to no job."""
        return Limits(timeout_s=self.settings.step_timeout_s, memory_mb=self.settings.step_memory_mb)

    def grant(self, kind: LeaseKind, job_id: int | None = None, open_check: str | None = None) -> LeaseRow:
        """Starts a lease for it."""
        return leases.grant(self.tx, self.claim, self.owner, kind, self.settings.lease_period_s, job_id, open_check)
