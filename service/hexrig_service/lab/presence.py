"""Keeps track of which workers, agents and schedulers are there at present."""

from typing import Literal

from sqlalchemy import delete, insert, select

from hexrig.work import PRESENCE_INTERVAL_S, Presence
from hexrig_service.lab import phones
from hexrig_service.lab.phone_matching import ABSENT_AFTER_S
from hexrig_service.store.database import AnyRow, Transaction
from hexrig_service.store.schema import presences

_IS_SCHEDULER = presences.c.role == "scheduler"
_SCHEDULER = select(presences).where(_IS_SCHEDULER)
_ALL = select(presences)


def announce(tx: Transaction, presence: Presence) -> None:
    """Records that a worker or agent is there, with an agent's phones, and forgets those that have fallen silent."""
    is_same = (presences.c.role == presence.role) & (presences.c.name == presence.name)
    tx.run(delete(presences).where(is_same | (presences.c.seen_at < tx.now - ABSENT_AFTER_S)))
    row = {"role": presence.role, "name": presence.name, "definition": presence.model_dump_json()}
    tx.run(insert(presences), row | {"seen_at": tx.now})
    tx.remembered.pop(_ALL, None)
    if presence.role == "agent":
        phones.follow_presence(tx, presence)


def live(tx: Transaction, role: Literal["worker", "agent"]) -> list[Presence]:
    """Lists the workers, or the agents, that have announced themselves lately."""
    return [Presence.model_validate_json(row.definition) for row in _present(tx, role)]


def _present(tx: Transaction, role: str) -> list[AnyRow]:
    """Gives a role's recent rows. They are read once in a transaction, which may ask for each of hundreds of jobs."""
    if _ALL not in tx.remembered:
        tx.remembered[_ALL] = tx.all(_ALL)
    return [row for row in tx.remembered[_ALL] if row.role == role and row.seen_at >= tx.now - ABSENT_AFTER_S]


def workers(tx: Transaction) -> list[Presence]:
    """Lists the workers that are there and have a slot."""
    return [worker for worker in live(tx, "worker") if worker.slots]


def worker_slots(tx: Transaction) -> int:
    """Counts the slots of the workers that are there, busy or idle."""
    return sum(worker.slots for worker in workers(tx))


def announce_scheduler(tx: Transaction, halt: str | None) -> None:
    """Records that a scheduler is running.

    All schedulers share one row. `halt` is why the service gives out no work at present.
    """
    row = tx.first(_SCHEDULER)
    if row is None or row.definition != (halt or "") or row.seen_at < tx.now - PRESENCE_INTERVAL_S:
        tx.run(delete(presences).where(_IS_SCHEDULER))
        tx.run(insert(presences).values(role="scheduler", name="", definition=halt or "", seen_at=tx.now))
        tx.remembered.pop(_ALL, None)


def has_scheduler(tx: Transaction) -> bool:
    """Tells whether a scheduler has announced itself lately."""
    return bool(_present(tx, "scheduler"))


def halt(tx: Transaction) -> list[str]:
    """Gives the message that says why the service gives out no work at present, or an empty list if it does."""
    return [f"The service's fault: {row.definition}." for row in _present(tx, "scheduler") if row.definition]
