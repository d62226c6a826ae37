"""An entry of the audit log, as the API shows it."""

from datetime import datetime

from hexrig.record import Record


class AuditEntry(Record):
    """One request that changed the lab, or tried to."""

    id: int
    at: datetime
    who: str
    """The token's name."""
    method: str
    path: str
    status: int
    """The answer's; 403 is an attempt that was refused."""
    detail: str | None = None
