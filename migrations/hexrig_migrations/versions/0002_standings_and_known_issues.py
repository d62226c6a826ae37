"""Standings and known issues."""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

from hexrig.compare.standing import FLAKY_WINDOW, Earlier, conditions_of, marks_after, sqnr_of
from hexrig.compare.traits import traits_of
from hexrig.result import Judgement

revision = "0002"
down_revision = "0001"

ROWS_AT_ONCE = 2000
IDENTITY = ("case", "recipe", "soc", "build", "sdk", "runtime_sdk", "run_on")
# Each cell's results together, oldest first.
RESULTS = sa.text("""
    SELECT cases.name AS "case", batches.recipe, cells.soc, batches.build, cells.sdk, cells.runtime_sdk, cells.run_on,
        cells.executor = 'virtual' AS is_virtual, cells.finished_at, cells.id, cells.job_id, cells.reused,
        cells.judgement, cases.digest, CASE WHEN builds.kind <> 'release' THEN steps.reuse_key END AS build_content
    FROM cells
    JOIN batches ON batches.id = cells.batch_id
    JOIN cases ON cases.id = batches.case_id
    JOIN builds ON builds.name = batches.build
    LEFT JOIN steps ON steps.cell_id = cells.id AND steps.kind = 'compile'
    WHERE cells.verdict IS NOT NULL
    ORDER BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
""")


def upgrade() -> None:
    op.create_table(
        "known_issues",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("job_id", sa.Integer(), sa.ForeignKey("jobs.id", name="fk_known_issues_job_id")),
        sa.Column("source", sa.Text()),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_known_issues_job_id", "known_issues", ["job_id"])

    flags = ("reused", "is_standing", "is_experiment", "is_new", "flaky")
    required_texts = (*IDENTITY, "case_digest", "executor", "verdict", "traits", "conditions")
    outcomes = op.create_table(
        "outcomes",
        sa.Column("result_id", sa.Integer(), sa.ForeignKey("cells.id", name="fk_outcomes_result_id"), nullable=False),
        sa.Column("job_id", sa.Integer(), sa.ForeignKey("jobs.id", name="fk_outcomes_job_id"), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=False),
        sa.Column("sqnr_db", sa.Double()),
        sa.Column("program_bytes", sa.BigInteger()),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in flags),
        *(sa.Column(name, sa.Text(), nullable=False) for name in required_texts),
        *(sa.Column(name, sa.Text()) for name in ("phone_model", "signature", "last_failure")),
        sa.PrimaryKeyConstraint("result_id", name="pk_outcomes"),
    )
    _backfill(op.get_bind(), outcomes)
    op.create_index("ix_outcomes_job", "outcomes", ["job_id", "result_id"])
    op.create_index("ix_outcomes_history", "outcomes", ["case", "recipe", "soc", "sdk", "reused", "finished_at"])
    op.create_index(
        "ix_outcomes_standing",
        "outcomes",
        ["sdk", "recipe", "case", "soc", "build", "run_on", "runtime_sdk"],
        postgresql_where=sa.text("is_standing"),
        sqlite_where=sa.text("is_standing = 1"),
    )


def _backfill(connection: sa.Connection, outcomes: sa.Table) -> None:
    jobs = connection.execute(sa.text("SELECT id, plan FROM jobs"))
    limits = {job.id: json.loads(job.plan)["limits"] for job in jobs}
    phones = connection.execute(sa.text("SELECT serial, definition FROM phones"))
    models = {phone.serial: json.loads(phone.definition)["seen"].get("model") for phone in phones}
    rows: list[dict[str, Any]] = []
    with connection.execute(RESULTS, execution_options={"yield_per": ROWS_AT_ONCE}) as results:
        for _, of_cell in groupby(results, key=lambda result: result[: len(IDENTITY) + 1]):
            rows += _replayed(of_cell, limits, models)
            if len(rows) >= ROWS_AT_ONCE:
                connection.execute(sa.insert(outcomes), rows)
                rows = []
    if rows:
        connection.execute(sa.insert(outcomes), rows)


def _replayed(results: Iterable[Any], limits: dict[int, Any], models: dict[Any, str | None]) -> list[dict[str, Any]]:
    """One cell's rows, as they would have been written with each verdict."""
    rows: list[dict[str, Any]] = []
    real_runs: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    standing: dict[str, Any] = {}
    for result in results:
        judgement = Judgement.model_validate_json(result.judgement)
        earlier = Earlier(*(standing[name] for name in Earlier._fields)) if standing else None
        row = {
            **{name: getattr(result, name) for name in (*IDENTITY, "job_id", "finished_at")},
            **judgement.model_dump(include={"executor", "verdict", "signature", "program_bytes"}),
            **marks_after(earlier, result.digest, judgement)._asdict(),
            "result_id": result.id,
            "case_digest": result.digest,
            "phone_model": models.get(judgement.serial),
            "sqnr_db": sqnr_of(judgement),
            "traits": traits_of(judgement, models.get(judgement.serial)),
            "conditions": conditions_of(judgement, result.digest, limits[result.job_id], result.build_content),
            "reused": bool(result.reused),
            "is_experiment": False,
            "flaky": False,
        }
        rows.append(row)
        if row["is_standing"]:
            standing["is_standing"], standing = False, row
        if judgement.verdict.is_conclusive:
            runs = real_runs[row["conditions"]]
            runs += [] if result.reused else [row]
            if len({run["verdict"] for run in runs[-FLAKY_WINDOW:]}) > 1:
                for each in (row, *runs[-FLAKY_WINDOW:]):
                    each["flaky"] = True
    return rows
