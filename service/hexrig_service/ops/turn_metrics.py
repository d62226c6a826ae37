"""Exports how long this process's writes wait for their turn at the database, and how long they keep it."""

from prometheus_client import CollectorRegistry, Histogram

from hexrig_service.store.database import Database

BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5, 30)


def export_turns(database: Database, registry: CollectorRegistry) -> None:
    """Adds the two histograms to a registry, and has the database fill them."""
    meanings = {"wait": "How long this process's writes waited for the lock.", "hold": "How long they held it."}
    waits, holds = (
        Histogram(f"hexrig_write_lock_{name}_seconds", meaning, buckets=BUCKETS, registry=registry)
        for name, meaning in meanings.items()
    )

    def observe(waited_s: float, held_s: float) -> None:
        waits.observe(waited_s)
        holds.observe(held_s)

    database.turn_watchers.append(observe)
