"""Idempotency keys, concurrency groups, listing, waiting and reruns."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio.to_thread
import httpx
import pytest

from hexrig.client import Client
from hexrig.errors import ConflictError
from hexrig.job import JobFilter, JobRequest
from hexrig_service.access.tokens import Caller
from hexrig_service.queue import jobs
from hexrig_service.service import Service
from hexrig_service.submit import submission
from tests.evidence import SIGNAL

GOOD = {"cases": ["op/mul/scalar"], "precisions": ["fp16"], "socs": ["SM8650"], "sdks": ["2.51.0"]}
SOCS = ["SM8450", "SM8550", "SM8650"]


def other_submitter(bench, scope="submit"):
    return {"Authorization": f"Bearer {bench.post('/tokens', {'name': 'other', 'scopes': [scope]})['secret']}"}


def client_of(bench, loses=lambda request: False):
    """The real client, over a line that loses the answers to some requests."""

    def carry(request):
        answer = bench.http.request(
            request.method, str(request.url), content=request.content, headers=dict(request.headers)
        )
        if loses(request):
            raise httpx.ReadError("the answer was lost")
        return httpx.Response(answer.status_code, content=answer.content)

    client = Client("http://testserver", "admin-secret")
    client._http = httpx.Client(base_url=client.url, transport=httpx.MockTransport(carry))
    return client


def test_key_gives_the_same_job_for_the_same_body_and_is_each_submitters_own(bench):
    key = {"Idempotency-Key": "run-7"}
    assert bench.http.post("/jobs", json=GOOD | {"sdks": ["9"]}, headers=key).status_code == 422
    first = bench.http.post("/jobs", json=GOOD, headers=key).json()["id"]
    bench.restart()
    again = bench.http.post("/jobs", json=dict(reversed(GOOD.items())) | {"fresh": False}, headers=key)
    assert (again.status_code, again.json()["id"], again.headers["location"]) == (202, first, f"/jobs/{first}")

    conflict = bench.http.post("/jobs", json=GOOD | {"name": "other"}, headers=key)
    assert (conflict.status_code, conflict.headers["content-type"]) == (409, "application/problem+json")
    assert first in conflict.json()["detail"]
    assert bench.http.post("/jobs", json=GOOD, headers={"Idempotency-Key": "k" * 256}).status_code == 422
    assert bench.http.post("/jobs", json=GOOD, headers=key | other_submitter(bench)).json()["id"] != first
    assert len(bench.get("/jobs")["items"]) == 2


def test_key_sent_to_two_services_at_once_makes_one_job(bench):
    other = Service.open(bench.service.settings)
    with ThreadPoolExecutor(4) as pool:
        made = set(
            pool.map(
                lambda each: submission.submit(each, JobRequest(**GOOD), Caller.of("ci"), "k").id,
                [bench.service, other] * 4,
            )
        )
    other.close()
    assert [job["id"] for job in bench.get("/jobs")["items"]] == list(made)


def test_client_repeats_a_submission_whose_answer_was_lost(bench):
    losses = iter([True])
    client = client_of(bench, lambda _: next(losses, False))
    job = client.submit(JobRequest(**GOOD))
    assert [each.id for each in client.jobs()] == [job.id]
    assert client.submit(JobRequest(**GOOD), "mine").id != job.id
    with pytest.raises(ConflictError, match="mine"):
        client.submit(JobRequest(**GOOD, name="other"), "mine")


def test_newer_job_cancels_only_its_own_groups_older_ones(bench):
    key = {"Idempotency-Key": "first"}
    older = bench.http.post("/jobs", json=GOOD | {"concurrency_group": "pr-12"}, headers=key).json()["id"]
    others = [
        bench.submit(concurrency_group="pr-13"),
        bench.submit(),
        bench.http.post("/jobs", json=GOOD | {"concurrency_group": "pr-12"}, headers=other_submitter(bench)).json()[
            "id"
        ],
    ]
    assert bench.http.post("/jobs", json=GOOD | {"concurrency_group": "pr-12", "sdks": ["9"]}).status_code == 422
    assert bench.job(older)["state"] == "queued"
    newer = bench.submit(concurrency_group="pr-12")
    assert (bench.job(older)["state"], newer in bench.job(older)["reason"]) == ("cancelled", True)
    # A late retry of the older request cancels nothing.
    assert bench.http.post("/jobs", json=GOOD | {"concurrency_group": "pr-12"}, headers=key).json()["id"] == older
    assert {bench.job(job)["state"] for job in (newer, *others)} == {"queued"}


def test_jobs_are_filtered_and_paged(bench):
    old = bench.submit(name="Nightly 100%", labels={"branch": "main", "why": "a=b"})
    bench.work()
    bench.pass_time(3600)
    new = bench.submit(name="pr-1", labels={"branch": "main"}, concurrency_group="g")
    client = client_of(bench)

    def listed(**which):
        return [job.id for job in client.jobs(JobFilter(**which))]

    assert listed(label=["branch=main"]) == listed(state=["queued", "finished"]) == [new, old]
    assert listed(label=["branch=main", "why=a=b"]) == listed(name="nightly") == listed(name="%") == [old]
    assert listed(state=["queued"]) == listed(concurrency_group="g") == [new]
    assert listed(since=client.job(new).created_at.replace(microsecond=0, tzinfo=None)) == [new]
    assert listed(submitter="nobody") == []
    assert [bench.http.get(f"/jobs?{query}").status_code for query in ("label=main", "state=done", "stat=x")] == [
        422
    ] * 3

    first = bench.get("/jobs", limit=1, label="branch=main")
    bench.submit(labels={"branch": "main"})
    second = bench.get(first["next"])
    assert ([page["items"][0]["id"] for page in (first, second)], second["next"]) == ([new, old], None)


def test_waiters_hold_no_thread_and_hear_of_an_end_in_another_process(bench):
    job = bench.submit()
    assert bench.get(f"/jobs/{job}/wait", timeout_s=0)["state"] == "queued"
    assert bench.http.get("/jobs/nothing/wait").status_code == 404
    bench.http.portal.call(lambda: setattr(anyio.to_thread.current_default_thread_limiter(), "total_tokens", 1))
    waiters = bench.http.app.state.watcher._waiters
    with ThreadPoolExecutor(5) as pool:
        answers = [pool.submit(bench.get, f"/jobs/{job}/wait", timeout_s=60) for _ in range(5)]
        while len(waiters) < 5 and not any(answer.done() for answer in answers):
            threading.Event().wait(0.005)
        assert bench.job(job)["state"] == "queued"
        assert not any(answer.done() for answer in answers)
        other = Service.open(bench.service.settings)
        with other.database.write() as tx:
            jobs.cancel(tx, jobs.find(tx, job))
        other.close()
        assert [answer.result(30)["state"] for answer in answers] == ["cancelled"] * 5
    assert not waiters


def test_rerun_of_failures_runs_just_those_cells_afresh(bench):
    bad = {("SM8450", "2.47.0"), ("SM8650", "2.51.0")}
    job = bench.submit(socs=SOCS, sdks=["2.47.0", "2.51.0"], name="pr", labels={"a": "b"}, concurrency_group="g")
    assert "still queued" in bench.http.post(f"/jobs/{job}/rerun").json()["detail"]
    bench.work(lambda target: -SIGNAL if (target.soc, target.sdk) in bad else SIGNAL)
    newer = bench.submit(concurrency_group="g")
    client = client_of(bench)
    rerun = client.rerun(job, "failures", idempotency_key="again")
    assert (rerun.cells, rerun.rerun_of, rerun.name, rerun.labels) == (2, job, "pr", {"a": "b"})
    assert client.rerun(job, "failures", idempotency_key="again").id == rerun.id
    assert bench.job(newer)["state"] == "queued"
    bench.work()
    assert client.wait(rerun.id).state == "finished"
    assert {(r.soc, r.sdk, r.verdict, r.reused) for r in client.results(rerun.id)} == {(*c, "pass", False) for c in bad}
    assert "no failure" in bench.http.post(f"/jobs/{rerun.id}/rerun", json={"only": "failures"}).json()["detail"]
    assert bench.post(f"/jobs/{job}/rerun")["cells"] == 6


def test_rerun_of_a_cancelled_job_runs_what_got_no_verdict(bench):
    job = bench.submit(socs=SOCS, run_on="none")
    lease = bench.claim()
    bench.report(lease, (lease.batch.targets[0].cell, bench.evidence.compiled()))
    bench.post(f"/jobs/{job}/cancel")
    rerun = bench.post(f"/jobs/{job}/rerun", {"only": "failures"})["id"]
    bench.work()
    assert [(r["soc"], r["verdict"]) for r in bench.results(rerun)] == [(soc, "compiled") for soc in SOCS[1:]]


def test_rerun_of_a_case_file_needs_the_scope_for_code(bench):
    with_code, without = bench.submit(cases=[{"id": "x", "source": "import torch"}]), bench.submit()
    bench.work()
    headers = other_submitter(bench)
    statuses = [bench.http.post(f"/jobs/{job}/rerun", headers=headers).status_code for job in (with_code, without)]
    assert statuses == [403, 202]


def test_client_sends_no_unused_field_that_an_older_service_would_refuse(bench):
    sent = []
    bench.http.event_hooks["request"].append(lambda request: sent.append(json.loads(request.content)))
    client = Client("http://testserver", "unused")
    client._http = bench.http
    client.submit(JobRequest(cases=["op/mul/scalar"], name="skew"))
    assert sent == [{"name": "skew", "cases": ["op/mul/scalar"]}]
