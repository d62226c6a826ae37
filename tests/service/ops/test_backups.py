import os
import subprocess
import sys
from contextlib import closing
from itertools import product

import pytest

from hexrig.errors import InputError
from hexrig.runtime.settings import Settings
from hexrig_service.ops.backups import back_up, restore
from hexrig_service.store.database import Database, revision_of, upgrade
from tests.service.fixtures import Bench, on_each_storage
from tests.service.stored_files import all_stored
from tests.web import busy_lab

pytestmark = pytest.mark.real

KINDS = ("sqlite", "postgresql")


def files_in(bench):
    return all_stored(bench.service.artifacts.storage)


@pytest.mark.parametrize(("bench", "other"), [*product(KINDS, KINDS), ("s3", "s3")], indirect=["bench"])
def test_backup_of_a_running_lab_restores_whole_into_any_database_and_storage(bench, new_bench, other, tmp_path):
    busy = busy_lab.fill(bench)
    reader, unfinished = bench.token("read"), bench.submit(cases=["op/add/same-shape"])
    back_up(bench.service.settings, tmp_path / "backup")
    with new_bench(other) as restored:
        restore(restored.service.settings, tmp_path / "backup")
        restored.restart()
        rows, original = restored.all_rows(), bench.all_rows()
        # A start gives the leases that are held more time.
        assert {name for name in original if rows[name] != original[name]} <= {"leases"}
        assert files_in(restored) == files_in(bench) != {}
        assert restored.http.get(f"/results/{busy.mismatch['id']}", headers=reader).json()["verdict"] == "mismatch"
        new = restored.submit(cases=["op/mean/dim-none"])
        restored.work()
        assert [restored.job(job)["state"] for job in (unfinished, new)] == ["finished", "finished"]


@on_each_storage
def test_next_backup_copies_only_what_is_new(bench, tmp_path):
    bench.submit()
    first = back_up(bench.service.settings, tmp_path / "backup")
    bench.work(compiled=bench.evidence.compiled(log="a new log"))
    second = back_up(bench.service.settings, tmp_path / "backup")
    assert (first.artifacts > 1, second.artifacts, second.rows > first.rows) == (True, 1, True)


def test_restore_never_replaces_data(bench, tmp_path):
    back_up(bench.service.settings, tmp_path / "backup")
    job = bench.submit()
    with pytest.raises(InputError, match="not empty"):
        restore(bench.service.settings, tmp_path / "backup")
    assert bench.job(job)["cells"] == 1


@on_each_storage
def test_damaged_or_partial_backup_is_refused_and_can_be_restored_once_mended(bench, tmp_path):
    job, new = bench.submit(), Settings(home=tmp_path / "new")
    with pytest.raises(InputError, match="no whole backup"):
        restore(new, tmp_path)
    back_up(bench.service.settings, tmp_path / "backup")
    damaged = max((tmp_path / "backup").glob("artifacts/??/*"), key=lambda path: path.stat().st_size)
    damaged.write_bytes(b"rot")
    with pytest.raises(InputError, match="damaged"):
        restore(new, tmp_path / "backup")
    damaged.write_bytes(files_in(bench)[damaged.name])
    restore(new, tmp_path / "backup")
    with closing(Bench(new.home)) as restored:
        assert restored.job(job)["cells"] == 1


@pytest.mark.parametrize("room_kb", [100, 4000], ids=["in the database", "in an artifact"])
def test_backup_to_a_full_disk_names_the_cause_and_the_folder(new_bench, tmp_path, room_kb):
    script = f'mount -t tmpfs -o size={room_kb}k tmpfs "$0" && exec "$1" -m hexrig_cli data backup "$0/backup"'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, tmp_path, sys.executable]
    with new_bench("sqlite") as bench:
        bench.evidence.blob(bytes(5 * 2**20))
        bench.service.artifacts.put(bench.evidence.artifacts)
        environment = os.environ | {"HEXRIG_HOME": str(bench.service.settings.home)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (3, False)
    assert f"the disk of {tmp_path}/backup is full" in " ".join(done.stderr.split())


def test_backup_before_an_upgrade_migrates_nothing(tmp_path):
    settings = Settings(home=tmp_path / "old")
    settings.home.mkdir()
    with closing(Database.of(settings)) as database:
        with database.write() as tx:
            upgrade(tx, "0005")
        back_up(settings, tmp_path / "backup")
        with database.read() as tx:
            assert revision_of(tx) == "0005"
