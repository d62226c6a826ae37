"""Which path a job may take, what it says of that, and results that another build's calls stand for."""

import pytest

from tests.service.fixtures import ENVIRONMENT

CALLS, NATIVE = "c" * 64, {"native_digest": "a" * 64}
RELU = "import torch\nModel = torch.nn.ReLU\ndef inputs():\n    return (torch.randn(4),)\n"


def compiled(bench, **facts):
    return bench.evidence.compiled().model_copy(update={"shared_lowering": True} | facts)


@pytest.mark.parametrize(("check", "why"), [("agreed", None), ("differed", "different"), (None, "did not compare")])
def test_proof_allows_the_fast_path_only_if_both_paths_agreed(bench, check, why):
    bench.submit(proven=False)
    bench.prove(bench.claim(), plain_check=check)
    batch = bench.claim().batch
    assert batch.plain == bool(why)
    assert (why or "") in (batch.why_plain or "")


def test_job_counts_its_paths_with_their_reasons(bench):
    job = bench.submit(socs=["SM8450", "SM8550", "SM8650"], run_on="none")
    lease = bench.claim()
    facts = [{}, {"shared_lowering": False, "path_reason": "Because."}, {}]
    for target, its in zip(lease.batch.targets, facts, strict=True):
        bench.report(lease, (target.cell, compiled(bench, **its)))
    assert bench.job(job)["paths"] == [
        {"path": "fast", "reason": None, "cells": 2},
        {"path": "plain", "reason": "Because.", "cells": 1},
    ]


def ask(bench, lease, **changes):
    environment = ENVIRONMENT | {"token": lease.token, "sdk_digests": dict.fromkeys(lease.batch.sdks, "d" * 64)}
    return bench.post(f"/leases/{lease.id}/reuse", environment | changes)


@pytest.mark.parametrize(
    ("change", "calls", "is_taken"),
    [({}, CALLS, True), ({}, "0" * 64, False), ({"native_digest": "b" * 64}, CALLS, False)],
    ids=["same", "other calls", "other libraries"],
)
def test_patched_build_takes_a_result_only_for_the_same_calls_into_the_same_libraries(bench, change, calls, is_taken):
    bench.submit()
    lease = bench.claim()
    (cell,) = bench.reuse(lease, **NATIVE)
    bench.report(lease, (cell, compiled(bench, calls_digest=CALLS)), (cell, bench.evidence.executed()))
    bench.release(lease)

    job, patched = bench.submit(), NATIVE | {"build_digest": "1" * 64} | change
    first = ask(bench, lease := bench.claim(), **patched)
    (cell,) = first["to_compile"]
    assert first["known_calls"] == ([] if change else [[cell, CALLS]])
    assert bench.reuse(lease, calls={cell: calls}, **patched) == ([] if is_taken else [cell])
    if is_taken:
        (result,) = bench.results(job)
        assert (result["verdict"], result["reused"], "another build" in result["path_reason"]) == ("pass", True, True)
        bench.submit()
        assert bench.reuse(bench.claim(), **patched) == []


def test_case_with_a_precision_of_its_own_runs_at_that_alone(bench):
    cases = [{"id": "own", "source": f"{RELU}own_precision = '16a4w'\n"}, {"id": "any", "source": RELU}]

    def cells(**request):
        job = bench.submit(cases=cases, run_on="none", **request)
        bench.work()
        results = bench.results(job)
        assert bench.job(job)["cells"] == len(results)
        return sorted((each["case"], each["precision"]) for each in results)

    assert cells(precisions=None) == [("any", "8a8w"), ("any", "fp16"), ("own", "16a4w")]
    assert cells(precisions=["8a8w"]) == [("any", "8a8w")]
    refused = bench.http.post("/jobs", json={"cases": cases[:1], "precisions": ["8a8w"]})
    assert (refused.status_code, "a precision of its own (16a4w)" in refused.text) == (422, True)
