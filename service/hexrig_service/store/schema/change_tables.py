"""The tables of known issues, and of the narrow results that comparisons and history read."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, false, text

from hexrig_service.store.schema.base import metadata

# One narrow row for each result. It repeats the cell's identity, so that reading a sweep needs no join.
outcomes = Table(
    "outcomes",
    metadata,
    Column("result_id", ForeignKey("cells.id"), primary_key=True, autoincrement=False),
    Column("job_id", ForeignKey("jobs.id"), nullable=False),
    Column("case", Text, nullable=False),
    Column("case_digest", Text, nullable=False),
    Column("recipe", Text, nullable=False),
    Column("soc", Text, nullable=False),
    Column("build", Text, nullable=False),
    Column("sdk", Text, nullable=False),
    Column("runtime_sdk", Text, nullable=False),
    Column("run_on", Text, nullable=False),
    Column("executor", Text, nullable=False),
    Column("phone_model", Text),
    Column("verdict", Text, nullable=False),
    Column("signature", Text),
    Column("sqnr_db", Double),
    Column("program_bytes", BigInteger),
    Column("traits", Text, nullable=False),
    Column("conditions", Text, nullable=False),
    Column("reused", Boolean, nullable=False),
    Column("finished_at", Double, nullable=False),
    Column("is_standing", Boolean, nullable=False),
    # A triage's or a hunt's run of a cell that no other job has run. It never stands.
    Column("is_experiment", Boolean, nullable=False),
    # A pull request's result that left main's standing in place, or one of a user's case under a built-in id.
    Column("is_aside", Boolean, nullable=False, server_default=false()),
    # On a standing: a later result of its cell was set aside, which a label may pick.
    Column("is_overtaken", Boolean, nullable=False, server_default=false()),
    Column("is_new", Boolean, nullable=False),
    Column("flaky", Boolean, nullable=False),
    Column("last_failure", Text),
    Column("rules_version", Integer, nullable=False, server_default="2"),
    Column("former_signature", Text),
    Column("kept_traits", Text),
    Column("failed_float_db", Double),
    Column("sqnr_float_db", Double),
    Index("ix_outcomes_job", "job_id", "result_id"),
    Index("ix_outcomes_history", "case", "recipe", "soc", "sdk", "reused", "finished_at"),
    # The register reads these.
    Index(
        "ix_outcomes_current",
        "case_digest",
        postgresql_where=text("is_standing OR is_experiment"),
        sqlite_where=text("is_standing = 1 OR is_experiment = 1"),
    ),
    # It grows with the number of cells, and not with their history.
    Index(
        "ix_outcomes_standing",
        *("sdk", "recipe", "case", "soc", "build", "run_on", "runtime_sdk"),
        postgresql_where=text("is_standing"),
        sqlite_where=text("is_standing = 1"),
    ),
)

known_issues = Table(
    "known_issues",
    metadata,
    Column("id", Integer, primary_key=True),
    # Set for one that came with a job, and holds for that job alone.
    Column("job_id", ForeignKey("jobs.id"), index=True),
    Column("source", Text),
    Column("author", Text, nullable=False),
    Column("definition", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    # A removed issue's id must not come to name another.
    sqlite_autoincrement=True,
)
