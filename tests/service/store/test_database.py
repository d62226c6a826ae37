from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from hexrig.errors import InputError
from hexrig.work import Claim
from hexrig_service.queue.wakeups import slots_to_wake
from hexrig_service.service import Service
from hexrig_service.store.schema import metadata
from hexrig_service.work.claims import claim_work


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
