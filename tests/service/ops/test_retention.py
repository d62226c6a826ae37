import os
import time

import numpy as np
import pytest

from hexrig.observation import blobs_in
from hexrig.values.durations import DAY_S
from hexrig_service.ops.retention import free_old_artifacts
from hexrig_service.store import artifacts
from tests.archives import saved_arrays
from tests.service.phone_rack import Rack


def age(bench, days=31):
    """Makes every artifact as if it had last been used then."""
    for path in bench.service.settings.home.glob("artifacts/??/*"):
        os.utime(path, (time.time() - days * DAY_S,) * 2)
    bench.evidence.artifacts.clear()


def free(bench, **options):
    return free_old_artifacts(bench.service, 30, **options)


def run(bench, program, **request):
    """A result with a program and a log of its own."""
    job = bench.submit(**{"fresh": True} | request)
    compiled = bench.evidence.compiled(log=f"the log of {program}", program=bench.evidence.blob(program))
    bench.work(compiled=compiled)
    return bench.results(job)[0], compiled


def is_kept(bench, blob):
    return bench.service.artifacts.path(blob.digest).exists()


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
    bench.service.artifacts.path(compiled.program.digest).unlink()
    bench.evidence.artifacts.clear()
    again, _ = run(bench, "second", fresh=False)
    assert (again["reused"], again["verdict"]) == (False, "pass")


@pytest.mark.parametrize("moment", ["before it is moved aside", "never"])
def test_use_in_the_last_moment_saves_an_artifact(bench, monkeypatch, moment):
    blob, store, rename = bench.evidence.blob("wanted again"), bench.service.artifacts, os.rename
    store.put(bench.evidence.artifacts)
    age(bench)

    def used_first(*names):
        monkeypatch.setattr(artifacts.os, "rename", rename)
        assert moment == "never" or store.has(blob)
        rename(*names)

    monkeypatch.setattr(artifacts.os, "rename", used_first)
    free(bench)
    assert store.has(blob) == (moment != "never")
