from contextlib import closing

import numpy as np
import pytest

from hexrig.observation import blobs_in
from hexrig.values.durations import DAY_S
from hexrig_service.ops.retention import free_old_artifacts
from hexrig_service.service import Service
from hexrig_service.store import last_uses
from tests.archives import saved_arrays
from tests.service import stored_files
from tests.service.fixtures import on_each_storage
from tests.service.phone_rack import Rack

pytestmark = on_each_storage


def age(bench, days=31):
    stored_files.age(bench.service, days)
    bench.evidence.artifacts.clear()


def free(bench, **options):
    return free_old_artifacts(bench.service, 30, **{"wait": lambda _: None} | options)


def run(bench, program, **request):
    """A result with a program and a log of its own."""
    job = bench.submit(**{"fresh": True} | request)
    compiled = bench.evidence.compiled(log=f"the log of {program}", program=bench.evidence.blob(program))
    bench.work(compiled=compiled)
    return bench.results(job)[0], compiled


def is_kept(bench, blob):
    return stored_files.is_stored(bench, blob.digest)


def test_old_artifacts_go_and_verdicts_baselines_and_latest_evidence_stay(bench):
    old, old_compiled = run(bench, "old", labels={"branch": "main"})
    _, latest_compiled = run(bench, "latest")
    age(bench, days=29)
    assert free(bench).artifacts == 0
    age(bench)
    counted = free(bench, dry_run=True)
    assert is_kept(bench, old_compiled.program)
    assert free(bench) == counted
    assert not is_kept(bench, old_compiled.program)
    assert all(is_kept(bench, blob) for blob in blobs_in(latest_compiled))
    assert bench.get(f"/results/{old['id']}") == old
    assert bench.http.get(f"/ui/results/{old['id']}").status_code == 200
    assert "freed" in bench.http.get(f"/results/{old['id']}/repro.zip").json()["detail"]
    against_old, _ = run(bench, "next", baseline="label:branch=main")
    assert [each["base"]["id"] for each in bench.get(f"/jobs/{against_old['job']}/changes")["items"]] == [old["id"]]


def test_job_that_waits_for_a_phone_keeps_its_program_and_the_toolchains_files(bench):
    rack = Rack(bench, "A")
    job = rack.submit()
    lease = rack.cells("A")
    bench.release(lease)
    age(bench)
    free(bench)
    needed = list(blobs_in(rack.cells("A").batch))
    assert len(needed) > 3
    assert all(is_kept(bench, blob) for blob in needed)
    assert bench.job(job)["state"] == "running"


def uploaded_case(bench):
    files = {"pte": b"....ET12", "inputs": saved_arrays(np.zeros(2)), "outputs": saved_arrays(np.ones(2))}
    blobs = {name: bench.evidence.blob(data) for name, data in files.items()}
    for name, blob in blobs.items():
        assert bench.http.put(f"/uploads/{blob.digest}", content=files[name]).is_success
    return {"id": "mine"} | {name: blob.model_dump() for name, blob in blobs.items()}


def test_uploads_stay_while_their_job_waits_and_a_rerun_says_when_they_are_gone(bench):
    job = bench.submit(cases=[uploaded_case(bench)], proven=False)
    age(bench)
    assert free(bench).artifacts == 0
    bench.post(f"/jobs/{job}/cancel")
    assert free(bench).artifacts == 3
    refusal = bench.http.post(f"/jobs/{job}/rerun")
    assert (refusal.status_code, "submit it again" in refusal.text) == (422, True)


def test_observation_that_lacks_an_artifact_is_not_reused(bench):
    _, compiled = run(bench, "first")
    assert run(bench, "unused", fresh=False)[0]["reused"]
    bench.service.artifacts.storage.remove([compiled.program.digest])
    bench.evidence.artifacts.clear()
    again, _ = run(bench, "second", fresh=False)
    assert (again["reused"], again["verdict"]) == (False, "pass")


@pytest.fixture
def old_blob(bench):
    blob = bench.evidence.blob("wanted again")
    bench.service.artifacts.put(bench.evidence.artifacts)
    age(bench)
    return blob


@pytest.fixture
def other(bench, old_blob, monkeypatch):
    """The store of another API process, which writes its uses only when it is told to."""
    monkeypatch.setattr(last_uses, "FLUSH_DELAY_S", DAY_S)
    with closing(Service.open(bench.service.settings)) as service:
        service.artifacts.uses.clock = bench.service.artifacts.uses.clock
        yield service.artifacts


@pytest.mark.parametrize("is_used", [True, False])
def test_use_that_another_process_has_yet_to_write_saves_an_artifact(bench, old_blob, other, is_used):
    assert not is_used or other.has(old_blob)
    assert free(bench, wait=lambda _: other.uses.flush()).artifacts == (not is_used)
    assert is_kept(bench, old_blob) == bench.service.artifacts.has(old_blob) == is_used


@pytest.mark.parametrize("is_stored_again", [True, False])
def test_artifact_that_is_about_to_go_counts_as_gone_and_stays_if_stored_again(bench, old_blob, other, is_stored_again):
    def meanwhile(_):
        assert not other.has(old_blob)
        other.put({old_blob.digest: b"wanted again"} if is_stored_again else {})

    free(bench, wait=meanwhile)
    assert is_kept(bench, old_blob) == other.has(old_blob) == is_stored_again


def test_retention_that_is_killed_leaves_artifacts_usable_once_its_marks_lapse(bench, old_blob):
    def killed(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        free(bench, wait=killed)
    age(bench, days=1)
    assert bench.service.artifacts.has(old_blob)
    assert free(bench).artifacts == 0
