"""The tables of cells, and of the cases, recipes and batches that they are made of."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from hexrig.cell import RunOn
from hexrig_service.store.schema.base import EnumText, metadata

cases = Table(
    "cases",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("program_digest", Text, nullable=False),
    Column("definition", Text, nullable=False),
    # The abilities that a worker must have for it, as `lab.ability_matching` writes them.
    Column("needs", Text, nullable=False, server_default=""),
    # The memory that a worker must have free for it. It is 0 for most.
    Column("memory_mb", Integer, nullable=False, server_default="0", index=True),
    UniqueConstraint("digest", "name"),
)

recipes = Table(
    "recipes",
    metadata,
    Column("key", Text, primary_key=True),
    Column("definition", Text, nullable=False),
    Column("needs", Text, nullable=False, server_default=""),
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
    Column("batch_id", ForeignKey("batches.id"), nullable=False, index=True),
    Column("soc", Text, nullable=False),
    Column("sdk", Text, nullable=False),
    Column("runtime_sdk", Text, nullable=False),
    Column("run_on", EnumText(RunOn), nullable=False),
    Column("verdict", Text),
    Column("executor", Text),
    Column("judgement", Text),
    Column("reused", Boolean),
    Column("finished_at", Double),
    Index(None, "job_id", "verdict"),
)
