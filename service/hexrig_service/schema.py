"""The tables. Times are seconds since 1970, by the database's clock. A change needs a migration."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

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

leases = Table(
    "leases",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("token", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("executor", Text, nullable=False),
    Column("serial", Text),
    Column("state", Text, nullable=False, index=True),
    Column("job_id", ForeignKey("jobs.id")),
    Column("progress", Text),
    # For a phone's check, until it is reported.
    Column("open_check", Text),
    Column("started_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
)

builds = Table(
    "builds",
    metadata,
    Column("name", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("definition", Text, nullable=False),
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
    # As its history last had it.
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

# Each submitter's latest lease from each queue.
turns = Table(
    "turns",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("submitter", Text, primary_key=True),
    Column("lease_id", Integer, nullable=False),
)

cases = Table(
    "cases",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("program_digest", Text, nullable=False),
    Column("definition", Text, nullable=False),
    UniqueConstraint("digest", "name"),
)

recipes = Table(
    "recipes",
    metadata,
    Column("key", Text, primary_key=True),
    Column("definition", Text, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("public_id", Text, nullable=False, unique=True),
    Column("name", Text),
    Column("submitter", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("reason", Text),
    # The request as resolved, without its cases.
    Column("plan", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("toolchains_ready", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("served_at", Double, nullable=False, server_default="0"),
    Column("unserved_since", Double),
    Column("ended_at", Double),
)

labels = Table(
    "labels",
    metadata,
    Column("job_id", ForeignKey("jobs.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index(None, "key", "value"),
)

# The cells of a job that can share one quantization and lowering.
batches = Table(
    "batches",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job_id", ForeignKey("jobs.id"), nullable=False, index=True),
    Column("case_id", ForeignKey("cases.id"), nullable=False),
    Column("recipe", ForeignKey("recipes.key"), nullable=False),
    Column("build", ForeignKey("builds.name"), nullable=False),
)

cells = Table(
    "cells",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
    Column("batch_id", ForeignKey("batches.id"), nullable=False),
    Column("soc", Text, nullable=False),
    Column("sdk", Text, nullable=False),
    Column("runtime_sdk", Text, nullable=False),
    Column("run_on", Text, nullable=False),
    Column("verdict", Text),
    Column("executor", Text),
    Column("judgement", Text),
    Column("reused", Boolean),
    Column("finished_at", Double),
    Index(None, "job_id", "verdict"),
)

observations = Table(
    "observations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("reuse_key", Text, index=True),
    Column("facts", Text, nullable=False),
)

steps = Table(
    "steps",
    metadata,
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
    Column("queue", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("faults", Integer, nullable=False, server_default="0"),
    Column("lease_id", ForeignKey("leases.id"), index=True),
    Column("reuse_key", Text),
    Column("observation_id", ForeignKey("observations.id")),
    Index(None, "job_id", "state", "queue", "cell_id"),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("lease_id", ForeignKey("leases.id"), nullable=False),
    Column("executor", Text, nullable=False),
    Column("serial", Text),
    Column("outcome", Text, nullable=False),
    Column("fault", Text),
    Column("observation_id", ForeignKey("observations.id")),
    Column("ended_at", Double, nullable=False),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), nullable=False, index=True),
    Column("lease_id", ForeignKey("leases.id"), nullable=False),
    Column("serial", ForeignKey("phones.serial"), nullable=False),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    # What the run comes to if the phone proves sound.
    Column("judgement", Text, nullable=False),
    Column("opened_at", Double, nullable=False),
)
