"""The tables of the lab: tokens, presences, builds, SDKs, toolchains, known-good programs, phones and the audit log."""

from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, Table, Text, UniqueConstraint

from hexrig_service.store.schema.base import metadata

tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("secret_hash", Text, nullable=False, unique=True),
    Column("scopes", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
)

presences = Table(
    "presences",
    metadata,
    Column("role", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("definition", Text, nullable=False),
    Column("seen_at", Double, nullable=False),
)

builds = Table(
    "builds",
    metadata,
    Column("name", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("definition", Text, nullable=False),
    # The name of the token that may replace it, besides an admin's.
    Column("owner", Text),
)

sdks = Table(
    "sdks",
    metadata,
    Column("version", Text, primary_key=True),
    Column("definition", Text, nullable=False),
)

toolchains = Table(
    "toolchains",
    metadata,
    Column("build", ForeignKey("builds.name"), primary_key=True),
    Column("sdk", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("reason", Text),
    Column("facts", Text),
    Column("lease_id", ForeignKey("leases.id")),
    Column("faults", Integer, nullable=False, server_default="0"),
    Column("why_plain", Text),
)

known_good = Table(
    "known_good",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("build", ForeignKey("builds.name"), nullable=False),
    Column("sdk", Text, nullable=False),
    Column("soc", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text),
    Column("facts", Text),
    Column("lease_id", ForeignKey("leases.id")),
    Column("faults", Integer, nullable=False, server_default="0"),
    UniqueConstraint("build", "sdk", "soc"),
)

phones = Table(
    "phones",
    metadata,
    Column("serial", Text, primary_key=True),
    # The state in the last line of its history, by which a change is noticed.
    Column("state", Text, nullable=False),
    Column("definition", Text, nullable=False),
)

phone_events = Table(
    "phone_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("serial", ForeignKey("phones.serial"), nullable=False, index=True),
    Column("at", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
)

audit_log = Table(
    "audit_log",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("who", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("status", Integer, nullable=False),
    Column("detail", Text),
)
