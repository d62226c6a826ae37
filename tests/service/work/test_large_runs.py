import pytest

from hexrig.judging.accuracy import blocks
from hexrig_service.results import cell_facts
from hexrig_service.store.storage import StorageAwayError
from hexrig_service.work import intake, large_runs
from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack


@pytest.fixture(autouse=True)
def _every_run_is_large(monkeypatch):
    monkeypatch.setattr(cell_facts, "LARGE_RUN_BYTES", 0)
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", 3)


@pytest.mark.parametrize(("output", "verdict"), [(SIGNAL, "pass"), (-SIGNAL, "mismatch")])
def test_large_run_is_judged_by_the_scheduler_also_when_it_is_reused(bench, output, verdict):
    for reused in (False, True):
        job = bench.submit()
        bench.work(lambda target: output)
        assert (bench.job(job)["state"], bench.results(job)) == ("running", [])
        bench.restart()
        large_runs.judge_all(bench.service)
        (result,) = bench.results(job)
        assert (bench.job(job)["state"], result["verdict"], result["reused"]) == ("finished", verdict, reused)
        outcome = "reused" if reused else "observed"
        assert bench.attempts(result["id"]) == [("compile", outcome), ("execute", outcome)]


def test_large_run_may_be_reported_twice_and_is_dropped_with_its_job(bench):
    job, lease = bench.submit(), bench.claim()
    cell = lease.batch.targets[0].cell
    for _ in range(2):
        bench.report(lease, (cell, bench.evidence.compiled()), (cell, bench.evidence.executed()))
    assert len(bench.all_rows()["unjudged_runs"]) == 1
    bench.post(f"/jobs/{job}/cancel")
    large_runs.judge_all(bench.service)
    assert (bench.all_rows()["unjudged_runs"], bench.results(job)) == ([], [])


def test_large_failure_on_a_phone_still_waits_for_the_phones_check(bench):
    rack = Rack(bench, "a")
    job = rack.submit()
    rack.check("a")
    rack.run("a", bench.evidence.executed(-SIGNAL))
    large_runs.judge_all(bench.service)
    assert bench.results(job) == []
    rack.check("a")
    assert [(each["verdict"], each["serial"]) for each in bench.results(job)] == [("mismatch", "a")]


def test_run_that_keeps_stopping_the_scheduler_is_a_lab_fault(bench, monkeypatch):
    bench.submit()
    bench.work()

    def stop(*arguments):
        raise MemoryError

    monkeypatch.setattr(intake, "assess", stop)
    for _ in range(large_runs.MAX_TRIES):
        with pytest.raises(MemoryError):
            large_runs.judge_all(bench.service)
    large_runs.judge_all(bench.service)
    assert bench.claim().batch.kind == "execute"


def test_run_waits_for_a_storage_that_is_away_however_often_it_is_tried(bench, monkeypatch):
    job = bench.submit()
    bench.work()
    bench.restart()
    storage, output = bench.service.artifacts.storage, bench.evidence.executed().outputs[0][0].data
    reading = storage.reading

    def away_for_the_output(digest):
        if digest == output.digest:
            raise StorageAwayError("no answer")
        return reading(digest)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "reading", away_for_the_output)
        for _ in range(large_runs.MAX_TRIES + 1):
            with pytest.raises(StorageAwayError):
                large_runs.judge_all(bench.service)
    large_runs.judge_all(bench.service)
    (result,) = bench.results(job)
    assert result["verdict"] == "pass"
    assert bench.attempts(result["id"]) == [("compile", "observed"), ("execute", "observed")]
