"""The tables of schedules, sweeps, webhooks and deliveries."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from hexrig_service.store.schema.base import metadata

schedules = Table(
    "schedules",
    metadata,
    Column("name", Text, primary_key=True),
    Column("definition", Text, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("next_at", Double, nullable=False),
    # When `next_at` was worked out. A clock that shows less has been set back.
    Column("planned_at", Double, nullable=False),
    Column("has_new_toolchain", Boolean, nullable=False),
    # What its sweeps have seen and told.
    Column("memory", Text, nullable=False),
)

sweeps = Table(
    "sweeps",
    metadata,
    Column("id", Integer, primary_key=True),
    # No foreign key: sweeps outlive their schedule.
    Column("schedule", Text, nullable=False),
    Column("due_at", Double),
    Column("state", Text, nullable=False, index=True),
    # The schedule as it was at the start.
    Column("definition", Text, nullable=False),
    Column("record", Text, nullable=False),
    UniqueConstraint("schedule", "due_at"),
    Index(None, "schedule", "id"),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("definition", Text, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("public_id", Text, nullable=False, unique=True),
    Column("webhook", Text, nullable=False),
    Column("sweep_id", ForeignKey("sweeps.id"), index=True),
    Column("state", Text, nullable=False, index=True),
    Column("attempts", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("next_attempt_at", Double),
)
