import os
import time

import pytest

from hexrig.errors import InputError
from hexrig.runtime.settings import load_settings
from hexrig.values.durations import DAY_S
from hexrig_service.ops.retention import free_old_artifacts
from hexrig_service.store.artifacts import UnreadableArtifactError
from tests.damage import DAMAGES
from tests.service.fixtures import S3
from tests.service.stored_files import age, is_stored, spoil
from tests.waiting import wait_for

CONTENT = bytes(range(256)) * 8192

on_both = pytest.mark.parametrize("bench", ["sqlite", S3], indirect=True)


def stored(bench, content=CONTENT):
    blob = bench.evidence.blob(content)
    assert bench.http.put(f"/artifacts/{blob.digest}", content=content).is_success
    return blob


@on_both
def test_artifact_opens_as_a_seekable_file_and_is_streamed_whole(bench):
    blob = stored(bench)
    with bench.service.artifacts.open(blob) as file:
        assert (file.read(2), file.seek(-1, os.SEEK_END), file.read()) == (b"\0\1", blob.size - 1, b"\xff")
    assert bench.http.get(f"/artifacts/{blob.digest}").content == CONTENT


@on_both
@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_artifact_does_not_open_and_is_removed(bench, damage):
    blob, store = stored(bench), bench.service.artifacts
    assert store.has(blob)
    spoil(bench, blob.digest, damage)
    with pytest.raises(UnreadableArtifactError, match=r"damaged|missing"), store.open(blob):
        pass
    assert (is_stored(bench, blob.digest), store.has(blob)) == (False, False)


@on_both
def test_use_inside_a_write_is_recorded_afterwards_and_only_once(bench):
    blob, database = stored(bench), bench.service.database
    age(bench.service)
    store, commits = bench.service.artifacts, database.commits
    with database.write():
        assert all(store.has(blob) for _ in range(20))
    wait_for(lambda: database.commits > commits + 1, "the use's write")
    assert store.has(blob)
    assert store.uses.used_since(store.uses.clock() - DAY_S) == {blob.digest}
    assert database.commits == commits + 2


def test_file_of_an_older_home_is_kept_by_its_time(bench):
    blobs = {days: stored(bench, f"{days} days old".encode()) for days in (29, 31)}
    for days, blob in blobs.items():
        (path,) = bench.service.settings.home.glob(f"artifacts/*/{blob.digest}")
        os.utime(path, (time.time() - days * DAY_S,) * 2)
    free_old_artifacts(bench.service, 30, wait=lambda _: None)
    assert [days for days, blob in blobs.items() if is_stored(bench, blob.digest)] == [29]


@pytest.mark.parametrize("bench", [S3], indirect=True)
@pytest.mark.parametrize("wrong", [{"s3_secret_key": "wrong"}, {"s3_url": "s3://absent"}], ids=["key", "bucket"])
def test_bucket_that_cannot_be_used_halts_work_and_says_why(bench, wrong):
    bench.submit()
    assert bench.get("/readyz") == {"status": "ready"}
    assert bench.http.get("/metrics").is_success
    bench.restart(**wrong)
    assert bench.claim() is None
    assert "the artifacts' bucket" in bench.http.get("/readyz").json()["detail"]


@pytest.mark.parametrize("bench", [S3], indirect=True)
def test_bucket_that_refuses_is_not_taken_for_a_lost_artifact(bench):
    blob = stored(bench)
    bench.restart(s3_secret_key="wrong")
    assert bench.http.get(f"/artifacts/{blob.digest}").status_code == 503


@pytest.mark.parametrize(("name", "value"), [("s3_url", "bucket"), ("s3_endpoint", "host:8333")])
def test_malformed_address_names_its_variable(name, value):
    with pytest.raises(InputError, match=f"HEXRIG_{name.upper()}"):
        load_settings(**{name: value})
