"""Standings, flakiness, history and known issues."""

import importlib
import json
from contextlib import nullcontext
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import func, select, update
from typer.testing import CliRunner

from benchmarks.stored_results import fill
from hexrig.client import Client
from hexrig.compare.selector import Selector
from hexrig.compare.standing import FLAKY_WINDOW, Standing, failure_groups
from hexrig.errors import InputError
from hexrig.judging.form import RULES_VERSION
from hexrig_cli.main import app
from hexrig_service.compare import comparisons, sql_prefilter
from hexrig_service.results import results, standings
from hexrig_service.store import schema
from hexrig_service.store.schema.change_tables import known_issues, outcomes
from hexrig_service.triage.experiments import submit_for
from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack

CASE = "op/mul/scalar"
ISSUE = {"reason": "The sign is lost.", "case": "op/mul/*", "signature": "mismatch:*"}


def run(bench, output=SIGNAL, **request):
    """The result of a job of one cell."""
    job = bench.submit(**{"fresh": True} | request)
    bench.work(lambda _: output)
    return bench.results(job)[0]


def picked(bench, selector=None, **filters):
    with bench.service.database.read() as tx:
        return standings.picked(tx, selector or Selector(), **filters)


def test_disagreeing_runs_are_flaky_until_enough_agree(bench):
    first = run(bench)
    assert not first["flaky"]
    assert run(bench, -SIGNAL)["flaky"]
    assert bench.get(f"/results/{first['id']}")["flaky"]
    reused = run(bench, fresh=False)
    assert (reused["reused"], reused["flaky"]) == (True, True)
    assert bench.get("/history", case=CASE)["items"][0]["flaky"]
    assert [run(bench)["flaky"] for _ in range(FLAKY_WINDOW)] == [True] * (FLAKY_WINDOW - 1) + [False]


def test_runs_with_a_reason_to_disagree_are_not_flaky(bench):
    run(bench)
    assert not run(bench, -SIGNAL, timeout_s=1)["flaky"]
    assert not run(bench, -SIGNAL, sdks=["2.47.0"])["flaky"]

    bench.post("/builds", {"name": "mine", "kind": "python", "source": "/opt/env/bin/python"})

    def run_checkout(content, output):
        job = bench.submit(builds=["mine"], fresh=True)
        lease = bench.claim()
        (cell,) = bench.reuse(lease, build_digest=content * 64)
        bench.report(lease, (cell, bench.evidence.compiled()), (cell, bench.evidence.executed(output)))
        bench.release(lease)
        return bench.results(job)[0]["flaky"]

    assert [run_checkout("a", -SIGNAL), run_checkout("b", SIGNAL), run_checkout("b", -SIGNAL)] == [False, False, True]


def test_failure_is_new_once(bench):
    def groups():
        return [
            (group.verdict, len(group.cells), group.new, group.untriaged) for group in failure_groups(picked(bench))
        ]

    run(bench, -SIGNAL, socs=["SM8550", "SM8650"])
    assert groups() == [("mismatch", 2, 2, 2)]
    run(bench, -SIGNAL)
    bench.post("/known-issues", ISSUE | {"arch": 73})
    assert groups() == [("mismatch", 2, 1, 1)]


def test_triage_stands_only_for_a_cell_that_others_run(bench):
    run(bench)
    fields = {"cases": ["op/mul/scalar"], "precisions": ["fp16", "8a8w"], "sdks": ["2.51.0"], "fresh": True}
    with bench.service.database.write() as tx:
        submit_for(tx, bench.service, 1, "admin", fields)
    bench.work(lambda target: -SIGNAL)
    for cells in (picked(bench), picked(bench, until=2e10)):
        assert [(cell.recipe, cell.verdict) for cell in cells] == [("fp16", "mismatch")]
    assert len(picked(bench, Selector(labels={"triage": "1"}))) == 2


def test_users_label_triage_makes_no_experiment(bench):
    result = run(bench, labels={"triage": "todo"})
    assert [cell.id for cell in picked(bench)] == [result["id"]]
    assert result["job"] in bench.http.get("/ui/jobs").text


def test_phone_is_still_picked_after_a_virtual_target_has_run(bench):
    rack = Rack(bench, "phone", "virtual")
    rack.phones["phone"] |= {"executor": "device", "model": "SM-S928B"}
    rack.announce()
    job = rack.submit(serial="phone")
    rack.run("phone")
    rack.submit(serial="virtual")
    rack.run("virtual")
    (cell,) = picked(bench, Selector({"executor": "device"}))
    assert (cell.executor, cell.verdict, cell.flaky) == ("device", "pass", False)
    assert [cell.executor for cell in picked(bench)] == ["virtual"]
    assert bench.results(job)[0]["phone_model"] == "SM-S928B"


def test_known_issue_from_a_failure_to_its_fix(bench):
    failure = run(bench, -SIGNAL, sdks=["2.48.40"])
    run(bench, sdks=["2.47.0"])

    def gate():
        (group,) = bench.get("/compare/summary", base="sdk:2.47", candidate="sdk:2.48")["groups"]
        return group["change"], group["cause"], group["failing_gate"], len(group["known_issues"])

    assert gate() == ("regressed", failure["signature"], 1, 0)
    issue = bench.post(f"/results/{failure['id']}/known-issue", {"reason": "The sign is lost."})
    assert bench.post(f"/results/{failure['id']}/known-issue", {"reason": "The sign is lost."}) == issue
    assert gate() == ("regressed", failure["signature"], 0, 1)
    assert bench.get(f"/results/{failure['id']}")["known_issue"] == issue
    assert run(bench, 0.9 * SIGNAL, sdks=["2.50.40"])["known_issue"] is None

    fixed = run(bench)
    assert fixed["passes_despite"] == issue
    (change,) = bench.get("/compare", base="sdk:2.48", candidate="sdk:2.51", change="fixed")["items"]
    assert change["resolves"] == issue
    (status,) = bench.get("/known-issues")["items"]
    assert (status["covers"], [cell["sdk"] for cell in status["passing"]]) == (1, ["2.51.0"])

    history = bench.get(f"/results/{fixed['id']}/history")
    assert [each["sdk"] for each in history["sdks"]] == ["2.47.0", "2.48.40", "2.50.40", "2.51.0"]
    assert (history["first_bad_sdk"], history["first_good_sdk"]) == ("2.48.40", "2.51.0")

    assert bench.http.delete(f"/known-issues/{issue['id']}").status_code == 204
    assert gate() == ("regressed", failure["signature"], 1, 0)
    assert bench.post("/known-issues", ISSUE)["id"] != issue["id"]


def test_expired_issue_covers_nothing(bench):
    failure = run(bench, -SIGNAL)
    with bench.service.database.read() as tx:
        bench.service.database.clock_offset_s = 86_400 + 60 - tx.now % 86_400
        today = datetime.fromtimestamp(tx.now + 86_400, UTC).date().isoformat()
    bench.post("/known-issues", ISSUE | {"expires": today})
    assert bench.get(f"/results/{failure['id']}")["known_issue"]
    bench.pass_time(86_400)
    assert bench.get(f"/results/{failure['id']}")["known_issue"] is None
    assert bench.get("/known-issues")["items"][0]["expired"]
    assert "has passed" in bench.http.post("/known-issues", json=ISSUE | {"expires": today}).json()["detail"]


def test_reader_cannot_change_known_issues(bench):
    issue, failure = bench.post("/known-issues", ISSUE), run(bench, -SIGNAL)
    secret = bench.post("/tokens", {"name": "reader", "scopes": ["read"]})["secret"]
    for method, path, body in [
        ("POST", "/known-issues", ISSUE),
        ("POST", f"/results/{failure['id']}/known-issue", {"reason": "why"}),
        ("PUT", "/known-issues?source=a", {"known_issues": []}),
        ("DELETE", f"/known-issues/{issue['id']}", None),
    ]:
        response = bench.http.request(method, path, json=body, headers={"Authorization": f"Bearer {secret}"})
        assert response.status_code == 403


def test_commands(bench, tmp_path, monkeypatch):
    client = Client("http://127.0.0.1", "unused")
    client._http = bench.http
    monkeypatch.setattr("hexrig_cli.embedded.connection.connect", lambda: nullcontext(SimpleNamespace(client=client)))

    def hexrig(*arguments, status=0):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    failure, file = run(bench, -SIGNAL, sdks=["2.47.0"]), tmp_path / "known.yaml"
    file.write_text(hexrig("known-issues", "mark", failure["id"], "--reason", "The [b]sign: lost", "--yaml"))
    assert "There are no known issues" in hexrig("known-issues", "list")
    assert "failing cells that fit: 1" in hexrig("known-issues", "check", file)
    hexrig("known-issues", "add", "op/add/*", "--signature", "fallback:*", "--reason", "Other.", "--arch", "v68,v69")
    for _ in range(2):
        hexrig("known-issues", "sync", file, "--source", "repository")
    listed = json.loads(hexrig("known-issues", "list", "--json", "-"))["items"]
    assert [(each["issue"]["id"], each["covers"]) for each in listed] == [(1, 0), (2, 1)]

    run(bench)
    assert f"It passes on {CASE} fp16 SM8650 SDK 2.51.0" in hexrig("known-issues", "check", file, status=1)
    shown = hexrig("history", CASE, "--soc", "sm8650")
    assert "First bad SDK: 2.47.0. First good SDK: 2.51.0." in shown
    assert "known issue: The [b]sign: lost" in shown

    file.write_text("# All fixed.\n")
    hexrig("known-issues", "sync", file, "--source", "repository")
    hexrig("known-issues", "remove", 1)
    assert bench.get("/known-issues")["items"] == []


def test_migration_gives_old_results_the_rows_that_new_ones_get(bench):
    def edited(size):
        return [{"id": CASE.replace("op", "my"), "op": "aten.relu", "args": [{"shape": [size]}]}]

    for output, request in [(SIGNAL, {}), (-SIGNAL, {}), (SIGNAL, {"fresh": False}), (SIGNAL, {"timeout_s": 5})]:
        run(bench, output, **request)
    for size, output in enumerate([-SIGNAL, SIGNAL], 1):
        run(bench, output, cases=edited(size))
    bench.submit(socs=["SM8550", "SM8650"], unserved_timeout_s=0)
    bench.pass_time(1)
    bench.pass_time(1)

    # Later migrations add these, and a result that is older than they are has none.
    later = {
        "rules_version",
        "former_signature",
        "kept_traits",
        "failed_float_db",
        "is_aside",
        "is_overtaken",
        "sqnr_float_db",
    }
    everything = select(*(column for column in outcomes.c if column.name not in later)).order_by(outcomes.c.result_id)
    with bench.service.database.write() as tx:
        written = tx.all(everything)
        outcomes.drop(tx.connection)
        known_issues.drop(tx.connection)
        with Operations.context(MigrationContext.configure(tx.connection)):
            importlib.import_module("hexrig_migrations.versions.0002_standings_and_known_issues").upgrade()
            first_rules = func.replace(
                schema.cells.c.judgement, f'"rules_version":{RULES_VERSION}', '"rules_version":1'
            )
            tx.run(update(schema.cells).filter_by(id=written[0].result_id).values(judgement=first_rules))
            importlib.import_module("hexrig_migrations.versions.0009_rules_of_outcomes").upgrade()
            importlib.import_module("hexrig_migrations.versions.0010_results_set_aside").upgrade()
            importlib.import_module("hexrig_migrations.versions.0011_sqnr_against_float").upgrade()
        versions = tx.run(select(outcomes.c.rules_version).order_by(outcomes.c.result_id)).scalars().all()
        assert versions == [1] + [2] * 7
        assert tx.all(everything) == written
    assert [row.is_standing for row in written] == [False, False, False, True, False, True, True, False]
    assert [row.flaky for row in written] == [True] * 3 + [False] * 5
    assert sorted(picked(bench)) == sorted(picked(bench, until=2e10))


def test_benchmark_fills_a_database_as_the_service_would(bench):
    stored = fill(bench.service.database, results=1000, cases=20)
    cells = picked(bench)
    assert (len(cells), stored.results) == (2 * 240, 1200)
    assert sorted(cells) == sorted(picked(bench, until=2e10))
    with bench.service.database.read() as tx:
        in_full = results.by_ids(tx, (cell.id for cell in cells))
    assert all(Standing.of(in_full[cell.id])[:16] == cell[:16] for cell in cells)
    by_job = bench.get("/compare/summary", base=f"job:{stored.jobs[-2]}", candidate=f"job:{stored.jobs[-1]}")
    by_sdk = bench.get("/compare/summary", base=f"sdk:{stored.sdks[-2]}", candidate=f"sdk:{stored.sdks[-1]}")
    assert by_job["groups"] == by_sdk["groups"] != []
    store = bench.service.artifacts
    with bench.service.database.read() as tx:
        for sides in [(f"sdk:{stored.sdks[0]}", "sdk:latest"), ("soc:SM8550", "soc:SM8650,label:branch=main")]:
            assert sql_prefilter.between(tx, store, *sides).comparison == comparisons.summary(
                tx, comparisons.paired(tx, store, *sides), *sides
            )
        with pytest.raises(InputError, match="more than once; add sdk:"):
            sql_prefilter.between(tx, store, "soc:SM8550", "soc:SM8650,sdk:latest")
    assert run(bench, cases=[{"id": cells[0].case, "op": "aten.relu", "args": [{"shape": [1]}]}])["id"] > stored.results
    assert {cell.id for cell in picked(bench, Selector(labels={"branch": "main"}))} == {cell.id for cell in cells}
