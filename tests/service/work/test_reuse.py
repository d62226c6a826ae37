from itertools import product

import pytest

from tests.evidence import SIGNAL

SOURCE = "import torch\nModel = torch.nn.ReLU\ndef inputs():\n    return (torch.randn(4),)\n"


def is_reused(bench, environment=None, **request):
    bench.submit(**request)
    return not bench.reuse(bench.claim(), **(environment or {}))


def test_same_cell_again_is_judged_without_a_run_and_says_so(bench):
    first = bench.submit()
    bench.work(lambda _: SIGNAL * 1.001)
    second = bench.submit()
    assert bench.reuse(bench.claim()) == []

    (before,), (after,) = bench.results(first), bench.results(second)
    assert (before["reused"], after["reused"], bench.job(second)["state"]) == (False, True, "finished")
    assert (after["verdict"], after["accuracy"]) == (before["verdict"], before["accuracy"])
    assert bench.attempts(after["id"]) == [("compile", "reused"), ("execute", "reused")]


@pytest.mark.parametrize(
    "request_change",
    [
        {"fresh": True},
        {"plain": True},
        {"socs": ["SM8550"]},
        {"sdks": ["2.47.0"]},
        {"precisions": ["8a8w"]},
        {"precisions": None, "recipes": [{"precision": "fp16", "dlbc": True}]},
        {"cases": [{"id": "op/mul/scalar", "source": SOURCE}]},
    ],
    ids=str,
)
def test_another_request_is_not_reused(bench, request_change):
    bench.submit()
    bench.work()
    assert not is_reused(bench, **request_change)


@pytest.mark.parametrize(
    "environment",
    [
        {"build_digest": "0" * 64},
        {"pipeline_digest": "0" * 64},
        {"sdk_digests": {"2.51.0": "0" * 64}},
        {"host_cpu": "another cpu"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_environment_is_not_reused(bench, environment):
    bench.submit()
    bench.work()
    assert not is_reused(bench, environment)


@pytest.mark.parametrize(
    ("cause", "expected"), [("exception", True), ("timeout", False), ("memory", False), ("signal", False)]
)
def test_only_a_failure_that_would_recur_is_reused(bench, cause, expected):
    bench.submit()
    bench.work(compiled=bench.evidence.failed("lower", cause).model_copy(update={"adjustments": ()}))
    assert is_reused(bench) == expected


def test_failed_allocation_is_not_reused(bench):
    bench.submit()
    bench.work(compiled=bench.evidence.failed("lower", message="MemoryError").model_copy(update={"adjustments": ()}))
    assert not is_reused(bench)


def test_lab_fault_is_not_reused(bench):
    job = bench.submit()
    bench.work(compiled=bench.evidence.failed("lower", message="OSError: [Errno 28] No space left on device"))
    assert bench.job(job)["verdicts"] == {"infra_error": 1}
    assert not is_reused(bench)


def test_case_with_weights_from_outside_is_not_reused(bench):
    bench.submit()
    bench.work(compiled=bench.evidence.compiled(self_contained=False))
    assert not is_reused(bench)


def test_nightly_runs_each_cell_afresh_once_in_its_rotation(bench):
    request = {"socs": ["SM8450", "SM8550", "SM8650", "SM8750"], "sdks": ["2.47.0", "2.50.40", "2.51.0"]}
    bench.submit(**request)
    bench.work()
    nights = []
    for _ in range(3):
        bench.pass_time(86_400)
        job = bench.submit(rerun_every=3, **request)
        bench.work()
        nights.append([(r["soc"], r["sdk"]) for r in bench.results(job) if not r["reused"]])
    assert sorted(cell for night in nights for cell in night) == list(product(*request.values()))
    assert max(map(len, nights)) < 12


def test_changed_threshold_judges_the_stored_run_again(bench):
    first = bench.submit(cases=[{"id": "mine", "source": SOURCE}])
    bench.work(lambda _: SIGNAL * 1.01)
    stricter = bench.submit(cases=[{"id": "mine", "source": SOURCE + "\nexpect = {\n 'min_sqnr_db': 50,\n}\n"}])
    assert bench.reuse(bench.claim()) == []
    assert [bench.results(job)[0]["verdict"] for job in (first, stricter)] == ["pass", "mismatch"]


def test_program_that_was_only_compiled_is_reused_and_then_run(bench):
    bench.submit(run_on="none")
    bench.work()
    job = bench.submit()
    assert bench.reuse(bench.claim()) == []
    assert bench.results(job) == []

    lease = bench.claim()
    (execution,) = lease.batch.executions
    bench.report(lease, (execution.cell, bench.evidence.executed()))
    assert [(result["verdict"], result["reused"]) for result in bench.results(job)] == [("pass", False)]
    assert is_reused(bench)


def test_emulators_run_never_stands_for_a_phones(bench):
    bench.submit()
    bench.work()
    job = bench.submit(run_on="device")
    assert bench.reuse(bench.claim()) == []
    assert (bench.job(job)["state"], bench.results(job), bench.claim()) == ("running", [], None)
