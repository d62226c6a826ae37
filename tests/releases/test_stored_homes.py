"""Homes that releases wrote. Every later release must open them, and give every answer that they gave.

They are never edited. To add the present release's: `python -m tests.releases.record_home`. The home `0.1.0` has
made-up observations, and those named `VERSION-real` are from real runs.
"""

import hashlib
import importlib
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import text

from hexrig.attempt import Attempt
from hexrig.observation import blobs_in
from hexrig.result import Verdict
from hexrig_service.ops.backups import restore
from tests.end_to_end.fixtures import running_lab
from tests.releases.stored_answers import HOMES, answer_in, differences, read_answers, set_clock_a_day_after
from tests.service.fixtures import DATABASES, Bench, bearer

pytestmark = pytest.mark.real

RELEASES = sorted(path.name for path in HOMES.glob("*")) or ["none is stored"]
FIRST_REAL = "0.1.0-real"


@pytest.fixture(params=DATABASES)
def opened(request, new_bench, tmp_path):
    """Opens a copy of a stored home: as it is on SQLite, and by a restore on PostgreSQL."""

    @contextmanager
    def open_home(release):
        home = shutil.copytree(HOMES / release, tmp_path / "stored")
        with closing(Bench(home)) if request.param == "sqlite" else new_bench(request.param) as bench:
            if request.param != "sqlite":
                restore(bench.service.settings, home)
                bench.restart()
            set_clock_a_day_after(bench, bench.get("/jobs")["items"])
            yield bench

    return open_home


def items_under(answers, suffix):
    """Gives the items of all stored lists whose paths end so."""
    return [item for path in answers if path.endswith(suffix) for item in answers[path]["items"]]


def stored_rows(release, query):
    """Queries a stored database in its own release's schema, and writes nothing beside it."""
    with closing(sqlite3.connect(f"{(HOMES / release / 'hexrig.db').as_uri()}?immutable=1", uri=True)) as database:
        return database.execute(query).fetchall()


@pytest.mark.parametrize("release", RELEASES)
def test_stored_home_gives_its_answers_and_pages(release, opened):
    stored = read_answers(HOMES / release)
    with opened(release) as bench:
        changed = []
        for path, answer in stored["answers"].items():
            changed += differences(answer_in(bench.http.get(path, headers=bearer(stored["token"]))), answer, path)
        assert not changed, "\n".join(changed)
        assert [path for path in stored["pages"] if bench.http.get(path).status_code != 200] == []


@pytest.mark.parametrize("release", RELEASES)
def test_stored_home_has_each_artifact_that_an_observation_names(release, opened):
    answers = read_answers(HOMES / release)["answers"]
    named = {}
    for result in items_under(answers, "/results"):
        attempts = [Attempt.model_validate(each) for each in answers[f"/results/{result['id']}/attempts"]["items"]]
        named |= {(blob.digest, blob.size): result["id"] for blob in blobs_in(attempts)}
    assert named
    with opened(release) as bench:
        for (digest, size), result in named.items():
            content = bench.http.get(f"/results/{result}/artifacts/{digest}").content
            assert (hashlib.sha256(content).hexdigest(), len(content)) == (digest, size), result


@pytest.mark.parametrize("release", RELEASES)
def test_stored_home_takes_a_new_job(release, opened):
    with opened(release) as bench:
        job = bench.submit(baseline="sdk:2.47.0")
        bench.work()
        bench.pass_time(0)
        (result,) = bench.results(job)
        # The bench's made-up worker matches only observations that it made itself.
        is_made_up = not release.endswith("-real")
        assert (bench.get(f"/jobs/{job}/gate")["exit_status"], result["verdict"]) == (0, "pass")
        assert result["reused"] is is_made_up


def test_real_run_is_gated_on_the_real_homes_results(opened):
    """It uses SDK 2.47.0, since the home's 2.51.0 is a folder that went with its recording."""
    with opened(FIRST_REAL) as bench:
        settings = bench.service.settings
        with running_lab(settings.home, HEXRIG_DATABASE_URL=settings.database_url or "") as lab:
            cases = ("report/linear-split-weight", "report/where-two-scalars")
            job = lab.submit(*cases, sdks=["2.47.0"], baseline="sdk:2.47.0", fresh=True)
            assert [result.verdict for result in lab.results(job)] == ["pass", "mismatch"]
            assert [each.change for each in lab.client.changes(job)] == ["same", "same"]
            assert lab.client.gate(job).exit_status == 0


def test_migration_0002_has_the_rules_that_wrote_the_real_homes_rows(opened):
    columns = text("SELECT result_id, verdict, executor, sqnr_db, traits, conditions FROM outcomes ORDER BY result_id")
    with opened(FIRST_REAL) as bench, bench.service.database.write() as tx:
        written = tx.all(columns)
        for table in ("outcomes", "known_issues"):
            tx.run(text(f"DROP TABLE {table}"))
        with Operations.context(MigrationContext.configure(tx.connection)):
            importlib.import_module("hexrig_migrations.versions.0002_standings_and_known_issues").upgrade()
        assert tx.all(columns) == written


def test_real_home_holds_one_of_everything():
    answers = read_answers(HOMES / FIRST_REAL)["answers"]
    results, jobs = items_under(answers, "/results"), answers["/jobs"]["items"]
    assert len(results) == len(stored_rows(FIRST_REAL, "SELECT * FROM outcomes"))
    assert {result["verdict"] for result in results} == set(Verdict)
    assert {result["executor"] for result in results} == {"emulator", "virtual", "none"}
    assert {result["sdk"] for result in results} >= {"2.47.0", "2.51.0"}
    assert {fusion["fused"] for result in results for fusion in result["fusions"]} == {True, False}
    assert "8a8w[symmetric_activations=true]" in {result["recipe"] for result in results}
    assert {attempt["outcome"] for attempt in items_under(answers, "/attempts")} >= {"observed", "reused", "lost"}
    assert {job["state"] for job in jobs} == {"finished", "cancelled"}
    follow_ups = [[each["purpose"] for each in job["follow_ups"]] for job in jobs if job["baseline"]]
    assert ["baseline", "confirmation"] in follow_ups
    assert answers["/known-issues"]["items"]
    assert any(result["known_issue"] for result in results)

    (triage,) = answers["/triages"]["items"]
    assert (triage["state"], bool(triage["location"]), bool(triage["reduced"])) == ("finished", True, True)
    sweeps = answers["/sweeps"]["items"]
    assert {sweep["state"] for sweep in sweeps} == {"finished"}
    assert {item["kind"] for sweep in sweeps for item in sweep["news"]} == {"known_issue_passes", "drifted"}
    assert [delivery["state"] for delivery in answers["/deliveries"]["items"]] == ["delivered"]
    (device,) = answers["/devices"]["items"]
    assert device["serial"] in {result["serial"] for result in results}
    assert {event["state"] for event in answers[f"/devices/{device['serial']}/history"]["items"]} >= {
        "ready",
        "drained",
    }


def test_real_home_holds_ended_leases_of_every_kind():
    """0.1.0 did not store a lease's kind. Those of proofs, known-good programs and studies have no job and no phone."""
    kinds = stored_rows(FIRST_REAL, "SELECT job_id IS NOT NULL, serial IS NOT NULL, state FROM leases")
    compiling, executing, checking, other = (1, 0), (1, 1), (0, 1), (0, 0)
    assert {kind[:2] for kind in kinds} == {compiling, executing, checking, other}
    assert {state for *_, state in kinds} == {"released", "expired", "cancelled"}
    assert stored_rows(FIRST_REAL, "SELECT DISTINCT state FROM toolchains") == [("ready",)]
    assert stored_rows(FIRST_REAL, "SELECT DISTINCT state FROM known_good") == [("ready",)]
    assert stored_rows(FIRST_REAL, "SELECT study_state FROM triages") == [("done",)]


@pytest.mark.parametrize("release", RELEASES)
def test_stored_home_holds_no_library_or_executable(release):
    """Qualcomm's licence forbids passing an SDK's libraries on."""
    files = [path for path in (HOMES / release).rglob("*") if path.is_file()]
    assert [path for path in files if path.read_bytes().startswith(b"\x7fELF")] == []


def test_history_of_a_stored_home_agrees_with_its_triage(opened):
    with opened(FIRST_REAL) as bench:
        (triage,) = bench.get("/triages")["items"]
        assert "in the same way with SDK 2.47.0" in triage["conclusion"]["evidence"][0]
        assert bench.get(f"/results/{triage['result']}/history")["first_bad_sdk"] == "2.47.0"
        assert "triage 1" not in bench.http.get("/ui/jobs").text
