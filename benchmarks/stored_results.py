"""Fills an empty database with what nightly sweeps would leave in it, bar attempts and observations."""

import os
from dataclasses import dataclass
from itertools import product
from math import ceil

from sqlalchemy import insert, text

from benchmarks import made_up_results
from hexrig.case import OpCase
from hexrig.cell import RunOn
from hexrig.compare.standing import judged_facts
from hexrig.job import JobState
from hexrig.known_issue import KnownIssue
from hexrig.recipe import Recipe
from hexrig.record import digest_of
from hexrig.values.sdks import DEFAULT_EXECUTORCH, SDK_WHEELS
from hexrig.work import Limits
from hexrig_service.lab import builds_and_sdks
from hexrig_service.queue.jobs import Plan
from hexrig_service.results import known_issues
from hexrig_service.store import schema
from hexrig_service.store.database import Database, Transaction

CASES, CASES_OF_AN_OP = 1000, 5
SOCS = ["SM8350", "SM8450", "SM8550", "SM8650", "SM8750", "SM8850"]
PRECISIONS = ["fp16", "8a8w"]
NIGHTS_OF_AN_SDK = 30
DAY_S = 86_400

TEMPORARY_TABLES = (
    """CREATE TEMPORARY TABLE made_up (number integer PRIMARY KEY, judgement text, executor text, verdict text,
        signature text, sqnr_db double precision, program_bytes integer, traits text)""",
    """CREATE TEMPORARY TABLE sweep (sdk text, cell integer, batch integer, case_id integer, recipe text, soc text,
        number integer, PRIMARY KEY (sdk, cell))""",
)
ONE_NIGHT = (
    """INSERT INTO batches (id, job_id, case_id, recipe, build)
    SELECT DISTINCT :batches_before + batch, :job, case_id, recipe, :build FROM sweep WHERE sdk = :sdk""",
    """INSERT INTO cells (id, job_id, batch_id, soc, sdk, runtime_sdk, run_on, verdict, executor, judgement, reused,
        finished_at)
    SELECT :cells_before + cell, :job, :batches_before + batch, soc, sdk, sdk, 'emulator', verdict, executor,
        judgement, NOT :is_first, :started_at + cell / 10.0
    FROM sweep JOIN made_up USING (number) WHERE sdk = :sdk ORDER BY cell""",
    """INSERT INTO outcomes (result_id, job_id, "case", case_digest, recipe, soc, build, sdk, runtime_sdk, run_on,
        executor, verdict, signature, sqnr_db, program_bytes, traits, conditions, reused, finished_at, is_standing,
        is_experiment, is_new, flaky, last_failure)
    SELECT :cells_before + cell, :job, name, digest, recipe, soc, :build, sdk, sdk, 'emulator',
        executor, verdict, signature, sqnr_db, program_bytes, traits, substr(digest, 1, 16), NOT :is_first,
        :started_at + cell / 10.0, :is_last, false, :is_first, false, signature
    FROM sweep JOIN made_up USING (number) JOIN cases ON cases.id = case_id WHERE sdk = :sdk ORDER BY cell""",
    "INSERT INTO job_tallies SELECT job_id, verdict, '', '', count(*) FROM cells WHERE job_id = :job GROUP BY 1, 2",
)
JUDGED_COLUMNS = ("executor", "verdict", "signature", "program_bytes", "sqnr_db", "traits")


@dataclass(frozen=True)
class Stored:
    """What a filled database holds: its jobs, its SDKs and its number of results."""

    jobs: list[str]
    """The jobs' ids, oldest first. The last is the first sweep of the last SDK."""
    sdks: list[str]
    results: int


def fill(database: Database, results: int, cases: int = CASES) -> Stored:
    """Writes at least this many results, in two sweeps or more. The database must have been migrated."""
    cells = list(product(range(1, cases + 1), PRECISIONS, SOCS))
    nights = max(2, ceil(results / len(cells)))
    versions = list(SDK_WHEELS)
    sdk_by_night = [versions[max(0, len(versions) - 1 - ceil(ago / NIGHTS_OF_AN_SDK))] for ago in range(nights)][::-1]
    sdks = list(dict.fromkeys(sdk_by_night))
    is_postgresql = database.engine.dialect.name == "postgresql"
    with database.write() as tx:
        if is_postgresql:
            # Checking foreign keys row by row would take most of the time.
            tx.run(text("SET LOCAL session_replication_role = replica"))
        _define(tx, cases)
        _lay_out_sweeps(tx, cells, sdks)
        jobs = [_add_night(tx, night, sdk_by_night, len(cells)) for night in range(nights)]
        for table in ("made_up", "sweep"):
            tx.run(text(f"DROP TABLE {table}"))
        for table in ("cases", "jobs", "batches", "cells") if is_postgresql else ():
            tx.run(text(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"))
    if is_postgresql:
        # As autovacuum would have.
        with database.read(snapshot=False) as tx:
            tx.run(text("VACUUM ANALYZE"))
            # Or gigabytes would still be on their way to the disk while pages are timed.
            tx.run(text("CHECKPOINT"))
        os.sync()
    return Stored(jobs, sdks, nights * len(cells))


def _define(tx: Transaction, cases: int) -> None:
    builds_and_sdks.put_build(tx, builds_and_sdks.build_named(tx, DEFAULT_EXECUTORCH))
    recipes = [{"key": each, "definition": Recipe(precision=each).model_dump_json()} for each in PRECISIONS]
    tx.run(insert(schema.recipes), recipes)
    rows = []
    for number in range(cases):
        op, form = divmod(number, CASES_OF_AN_OP)
        fields = {"id": f"op/made_up_{op}/form-{form}", "op": f"aten.made_up_{op}", "args": [{"shape": [form + 1]}]}
        digests = dict.fromkeys(("digest", "program_digest"), digest_of(fields))
        definition = OpCase.model_validate(fields).model_dump_json()
        rows.append({"id": number + 1, "name": fields["id"], "definition": definition, **digests})
    tx.run(insert(schema.cases), rows)
    for judgement in made_up_results.judgements()[made_up_results.PASSING :: 2]:
        issue = KnownIssue.model_validate({"reason": "Made up.", "cases": "op/*", "signatures": judgement.signature})
        known_issues.add(tx, issue, "benchmark")


def _lay_out_sweeps(tx: Transaction, cells: list[tuple[int, str, str]], sdks: list[str]) -> None:
    for statement in TEMPORARY_TABLES:
        tx.run(text(statement))
    made_up = [
        {name: value for name, value in judged_facts(each, None).items() if name in JUDGED_COLUMNS}
        | {"number": number, "judgement": each.model_dump_json(exclude_defaults=True)}
        for number, each in enumerate(made_up_results.judgements())
    ]
    sweep = [
        {"sdk": sdk, "cell": at + 1, "batch": at // len(SOCS) + 1, "number": numbers[at]}
        | {"case_id": case_id, "recipe": recipe, "soc": soc}
        for sdk, numbers in zip(sdks, made_up_results.choices(len(cells), len(sdks)), strict=True)
        for at, (case_id, recipe, soc) in enumerate(cells)
    ]
    for table, rows in (("made_up", made_up), ("sweep", sweep)):
        names = list(rows[0])
        tx.run(text(f"INSERT INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})"), rows)
        tx.run(text(f"ANALYZE {table}"))


def _add_night(tx: Transaction, night: int, sdk_by_night: list[str], cells: int) -> str:
    sdk, job, batches = sdk_by_night[night], night + 1, cells // len(SOCS)
    started_at = tx.now - (len(sdk_by_night) - night - 0.5) * DAY_S
    plan = Plan(
        builds=[DEFAULT_EXECUTORCH],
        sdks=[sdk],
        socs=SOCS,
        run_on=RunOn.EMULATOR,
        batches=batches,
        baseline=None,
        fresh=False,
        plain=False,
        limits=Limits(timeout_s=600, memory_mb=8192),
        unserved_timeout_s=600,
        queue_timeout_s=DAY_S,
    )
    public_id = digest_of(night)[:12]
    row = {"id": job, "public_id": public_id, "name": "nightly", "submitter": "benchmark", "priority": 0}
    times = {"created_at": started_at, "ended_at": started_at + cells / 10}
    state = {"state": JobState.FINISHED, "plan": plan.model_dump_json(), "toolchains_ready": True}
    tx.run(insert(schema.jobs), row | times | state)
    tx.run(insert(schema.labels), {"job_id": job, "key": "branch", "value": "main"})
    values = {
        "job": job,
        "sdk": sdk,
        "build": DEFAULT_EXECUTORCH,
        "started_at": started_at,
        "batches_before": night * batches,
        "cells_before": night * cells,
        "is_first": sdk not in sdk_by_night[:night],
        "is_last": sdk not in sdk_by_night[night + 1 :],
    }
    for statement in ONE_NIGHT:
        tx.run(text(statement), values)
    return public_id
