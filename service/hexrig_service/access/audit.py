"""Keeps the audit log of who changed the lab, or tried to. Entries are only appended."""

import logging

from sqlalchemy import insert, select

from hexrig.audit import AuditEntry
from hexrig_service.store import events
from hexrig_service.store.database import Transaction, as_datetime
from hexrig_service.store.schema.lab_tables import audit_log

MAX_PATH_CHARS = 500


def record(tx: Transaction, who: str, method: str, path: str, status: int, detail: str | None) -> None:
    """Appends a request to the audit log, and writes it to the service's log too."""
    row = {"who": who, "method": method, "path": path[:MAX_PATH_CHARS], "status": status, "detail": detail}
    tx.run(insert(audit_log), row | {"at": tx.now})
    events.tell(tx, "audit", None, logging.INFO, **row)


def newest(tx: Transaction, limit: int, before: int = 0) -> list[AuditEntry]:
    """Lists entries, newest first. With `before`, it lists only those with a lower id."""
    query = select(audit_log).where(*([audit_log.c.id < before] if before else []))
    rows = tx.all(query.order_by(audit_log.c.id.desc()).limit(limit))
    return [AuditEntry.model_validate(row._asdict() | {"at": as_datetime(row.at)}) for row in rows]
