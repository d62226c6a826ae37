"""Adds standings and known issues.

It holds its own copy of the rules for a result's row, as they were then, so that later rules leave it as it is.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ROWS_AT_ONCE = 2000
FLAKY_WINDOW = 10
GOOD, INCONCLUSIVE = ("pass", "compiled"), ("infra_error", "invalid")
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
    """Creates the tables, and writes a row of `outcomes` for each result that is there."""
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
    """Gives one cell's rows, as they would have been written with each verdict."""
    rows: list[dict[str, Any]] = []
    real_runs: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    standing: dict[str, Any] = {}
    for result in results:
        judgement = json.loads(result.judgement)
        model = models.get(judgement.get("serial"))
        conditions = [result.digest, judgement["rules_version"], judgement.get("sdk_build_id"), limits[result.job_id]]
        row = {
            **{name: getattr(result, name) for name in (*IDENTITY, "job_id", "finished_at")},
            **{name: judgement.get(name) for name in ("verdict", "signature", "program_bytes")},
            "executor": judgement.get("executor", "none"),
            "result_id": result.id,
            "case_digest": result.digest,
            "phone_model": model,
            "sqnr_db": judgement.get("accuracy", {}).get("sqnr_db"),
            "traits": _traits(judgement, model),
            "conditions": _short_digest([*conditions, result.build_content]),
            "reused": bool(result.reused),
            "is_experiment": False,
            "flaky": False,
        }
        rows.append(row := row | _marks(row, standing))
        if row["is_standing"]:
            standing["is_standing"], standing = False, row
        if row["verdict"] not in INCONCLUSIVE:
            runs = real_runs[row["conditions"]]
            runs += [] if result.reused else [row]
            if len({run["verdict"] for run in runs[-FLAKY_WINDOW:]}) > 1:
                for each in (row, *runs[-FLAKY_WINDOW:]):
                    each["flaky"] = True
    return rows


def _marks(row: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    is_conclusive = row["verdict"] not in INCONCLUSIVE
    is_failure = is_conclusive and row["verdict"] not in GOOD
    displaces = not earlier or earlier["verdict"] in INCONCLUSIVE or earlier["case_digest"] != row["case_digest"]
    return {
        "is_standing": is_conclusive or displaces,
        "is_new": any(earlier.get(name) != row[name] for name in ("verdict", "signature")),
        "last_failure": row["signature"] if is_failure else earlier.get("last_failure"),
    }


def _traits(judgement: dict[str, Any], model: str | None) -> str:
    delegation, latency = judgement.get("delegation", {}), judgement.get("latency")
    fusions = [(each["fused"], [each["pattern"], *each.get("nodes", ())]) for each in judgement.get("fusions", ())]
    found = [(each["kind"] == "scale_mismatch", each["signature"]) for each in judgement.get("diagnostics", ())]
    traits = {
        "partitions": delegation.get("partitions"),
        "cpu_ops": sorted(delegation.get("cpu_ops", ())),
        "fused": sorted(fusion for fused, fusion in fusions if fused),
        "unfused": sorted(fusion for fused, fusion in fusions if fused is False),
        "scale_mismatches": sorted(signature for is_scale, signature in found if is_scale),
        "diagnostics": sorted({signature for is_scale, signature in found if not is_scale}),
    }
    if latency and model:
        timings = {"phone_model": model, "mode": latency["performance_mode"], "samples_ms": latency["samples_ms"]}
        traits["timings"] = timings
    given = {name: value for name, value in traits.items() if value not in (None, [])}
    return json.dumps(given, separators=(",", ":"), ensure_ascii=False)


def _short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:16]
