import importlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import text

from hexrig.errors import InputError
from hexrig.work import CHECK_CELL, Claim
from hexrig_service.queue.wakeups import slots_to_wake
from hexrig_service.service import Service
from hexrig_service.store.schema import metadata
from hexrig_service.store.states import LeaseKind
from hexrig_service.work.claims import claim_work
from tests.end_to_end.fixtures import case
from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack


def test_migrations_make_the_schema(bench):
    with bench.service.database.read() as tx:
        assert compare_metadata(MigrationContext.configure(tx.connection), metadata) == []


def test_database_of_a_newer_release_is_left_alone(bench):
    with bench.service.database.write() as tx:
        tx.run(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer hexrig"):
        Service.open(bench.service.settings)


def test_two_services_on_one_database_never_lease_a_step_twice(bench):
    bench.submit(cases=[{"id": f"relu-{n}", "op": "aten.relu", "args": [{"shape": [n]}]} for n in range(30)])
    other = Service.open(bench.service.settings)

    def claim_all(service):
        leases = iter(lambda: claim_work(service, Claim(holder="worker"), "admin"), None)
        return [target.cell for lease in leases for target in lease.batch.targets]

    with ThreadPoolExecutor(4) as pool:
        claimed = [cell for cells in pool.map(claim_all, [bench.service, other] * 2) for cell in cells]
    other.close()
    assert len(claimed) == len(set(claimed)) == 30


def test_only_idle_slots_are_woken_and_only_for_work(bench):
    def to_wake():
        with bench.service.database.read() as tx:
            return slots_to_wake(tx)

    bench.announce_worker(slots=2)
    assert to_wake() == 0
    bench.submit(precisions=["fp16", "8a8w"])
    assert to_wake() == 2
    bench.claim()
    assert to_wake() == 1
    bench.claim()
    assert to_wake() == 0


def test_upgrade_tells_each_held_leases_kind_and_which_cases_are_code(bench):
    rack = Rack(bench, "a", "b")
    mismatch = bench.submit()
    bench.work(lambda _: -SIGNAL)
    rack.submit()
    assert rack.claim("a").batch.executions[0].cell == CHECK_CELL
    rack.add_sdk("2.47.0")
    rack.submit(sdks=["2.47.0"], priority=1)
    bench.claim("rack", rack.phones["b"])
    bench.claim()
    bench.post(f"/results/{bench.results(mismatch)[0]['id']}/triage")
    bench.submit(cases=[case("own", "return x")], proven=False)
    while bench.claim():
        pass

    held, needs = "SELECT id, kind FROM leases WHERE state = 'held' ORDER BY id", "SELECT needs FROM cases ORDER BY id"
    with bench.service.database.write() as tx:
        written = tx.all(text(held)), tx.all(text(needs))
        for table, column in (("leases", "kind"), ("cases", "needs"), ("recipes", "needs")):
            tx.run(text(f"ALTER TABLE {table} DROP COLUMN {column}"))
        with Operations.context(MigrationContext.configure(tx.connection)):
            importlib.import_module("hexrig_migrations.versions.0008_lease_kinds_and_needs").upgrade()
        assert (tx.all(text(held)), tx.all(text(needs))) == written
    assert {kind for _, kind in written[0]} == set(LeaseKind) - {LeaseKind.UNRECORDED, LeaseKind.DUMP, LeaseKind.DRAW}
    assert {each for (each,) in written[1]} == {"", " users_code "}


def test_upgrade_links_reruns_and_restores_what_a_users_label_triage_had_hidden(bench):
    own = bench.submit(labels={"triage": "1"}, name="mine")
    bench.work(lambda _: -SIGNAL)
    bench.post(f"/jobs/{own}/rerun")
    bench.work(lambda _: -SIGNAL)
    bench.post(f"/results/{bench.results(own)[0]['id']}/triage")
    bench.work()

    queries = (
        "SELECT id, purpose, original_id FROM jobs",
        "SELECT result_id, is_experiment, is_standing FROM outcomes",
    )
    with bench.service.database.write() as tx:
        written = [sorted(tx.all(text(query))) for query in queries]
        tx.run(text("UPDATE outcomes SET is_experiment = true, is_standing = false"))
        tx.run(text("UPDATE jobs SET purpose = NULL"))
        tx.run(text("DROP INDEX ix_jobs_original_id"))
        for column in ("cancelled_by", "original_id"):
            tx.run(text(f"ALTER TABLE jobs DROP COLUMN {column}"))
        with Operations.context(MigrationContext.configure(tx.connection)):
            importlib.import_module("hexrig_migrations.versions.0015_origins_of_jobs").upgrade()
        assert [sorted(tx.all(text(query))) for query in queries] == written
    assert {purpose for _, purpose, _ in written[0]} == {None, "triage"}


def test_upgrade_counts_each_jobs_verdicts_and_paths(bench):
    fast = bench.evidence.compiled(shared_lowering=True)
    for compiled in (fast, None):
        bench.submit(socs=["SM8550", "SM8650"], fresh=True)
        bench.work(lambda target: SIGNAL if target.soc == "SM8550" else -SIGNAL, compiled)
    before = bench.get("/jobs")
    migration = importlib.import_module("hexrig_migrations.versions.0017_large_jobs")
    with bench.service.database.write() as tx:
        tx.run(text("CREATE TABLE job_paths AS SELECT job_id FROM job_tallies WHERE path <> ''"))
        for undone in (
            "TABLE job_tallies",
            "TABLE unjudged_runs",
            *(f"INDEX ix_{t}_{c}" for t, c in migration.INDEXED),
        ):
            tx.run(text(f"DROP {undone}"))
        tx.run(text("ALTER TABLE jobs DROP COLUMN deletion"))
        with Operations.context(MigrationContext.configure(tx.connection)):
            migration.upgrade()
    bench.restart()
    assert bench.get("/jobs") == before
    assert [len(job["paths"]) for job in before["items"]] == [0, 1]
