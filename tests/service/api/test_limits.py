"""What is over a limit is refused with its cause, by a service that has little memory to spare."""

import hashlib
import itertools
import json
import resource
import struct

import httpx
import psutil
import pytest

from benchmarks.running import running
from hexrig_service.api.rates import BURST_S, Rates
from tests.archives import saved_arrays, wheel, zipped

SPARE_MB = 400
MB = 2**20


@pytest.fixture(scope="module")
def capped():
    with (
        running("serve") as service,
        httpx.Client(base_url=service.client.url, headers={"Authorization": f"Bearer {service.token}"}) as http,
    ):
        assert http.post("/jobs", json={"cases": ["op/mul/scalar"]}, timeout=60).is_success
        cap = psutil.Process(service.process.pid).memory_info().data + SPARE_MB * MB
        resource.prlimit(service.process.pid, resource.RLIMIT_DATA, (cap, cap))
        http.timeout = 120
        yield http


def relu(**tensor):
    return {"id": "x", "op": "aten.relu", "args": [tensor]}


def nested(levels):
    return '{"cases": [{"id": "x", "op": "aten.relu", "args": [%s1%s]}]}' % ("[" * levels, "]" * levels)  # noqa: UP031


BODIES = {
    "long": (lambda: b" " * 33 * MB, 413, "32 MB"),
    "endless": (lambda: itertools.repeat(b" " * MB, 1000), 413, "32 MB"),
    "many lists": (lambda: b'{"cases": [%b[]]}' % (b"[]," * 10 * MB), 422, "500,000 values"),
    "many texts": (lambda: b'{"cases": [%b""]}' % (b'"",' * 10 * MB), 422, "500,000 values"),
    "many mistakes": (lambda: {"cases": [relu(shape=[1]) | {"args": [{"shape": 1}] * 200_000}]}, 422, "args"),
    "deep": (lambda: nested(70), 422, "64 levels"),
    "large tensor": (lambda: {"cases": [relu(shape=[2**16, 2**16])]}, 422, "elements"),
    "high rank": (lambda: {"cases": [relu(shape=[1] * 100)]}, 422, "16"),
    "long source": (lambda: {"cases": [{"id": "x", "source": "a=1\n" * 5 * MB}]}, 422, "characters"),
    "many cells": (lambda: {"cases": ["*"], "socs": ["SM8550", "SM8650"], "recipes": blocks(100)}, 422, "200,000"),
    "large grid": (lambda: {"cases": [relu(shape=["$a", "$b"]) | grid(10**4)]}, 422, "200,000"),
    "many globs": (lambda: {"cases": ["*"] * 40_000}, 422, "1,000 globs"),
    "many SDKs": (lambda: {"cases": ["*"], "sdks": ["2.51"] * 100_000}, 422, "100"),
}


def blocks(count):
    return [{"precision": "16a4w_block", "block_size": 16 * (1 + n)} for n in range(count)]


def grid(size):
    return {"grid": {"a": list(range(size)), "b": list(range(size))}}


@pytest.mark.real
@pytest.mark.parametrize("name", BODIES)
def test_job_over_a_limit_is_refused(capped, name):
    make, status, words = BODIES[name]
    response = capped.post("/jobs", content=json.dumps(body) if isinstance(body := make(), dict) else body)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text[:500]
    assert len(capped.get("/jobs").json()["items"]) == 1


@pytest.mark.real
def test_what_users_bring_is_under_the_limits(capped):
    cases = [relu(values=[[0.5] * 300] * 300), {"id": "y", "source": "# A long file, with [brackets].\n" * 20_000}]
    # It gets as far as the last check.
    assert "no result matches" in capped.post("/jobs", json={"cases": cases, "baseline": "sdk:2.47"}).text


@pytest.mark.real
def test_file_larger_than_the_memory_is_streamed(capped):
    chunks, digest = [bytes(MB)] * (SPARE_MB + 50), hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    assert capped.put(f"/uploads/{digest.hexdigest()}", content=iter(chunks)).status_code == 204


def uploaded(bench, data):
    blob = bench.evidence.blob(data)
    assert bench.http.put(f"/uploads/{blob.digest}", content=data).is_success
    return blob.model_dump()


def claiming_gigabytes():
    data = bytearray(zipped({f"arr_{n}.npy": b"x" for n in range(3)}))
    at = -1
    while (at := data.find(b"PK\x01\x02", at + 1)) >= 0:
        struct.pack_into("<I", data, at + 24, 2**32 - 2)
    return bytes(data)


def with_huge_listing():
    size = 17 * MB
    return bytes(size) + struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, 1, 1, size, 0, 0)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (claiming_gigabytes, "unpacks to"),
        (with_huge_listing, "list of members"),
        (lambda: zipped({"../../x.npy": b""}), "outside its folder"),
    ],
)
def test_archive_of_arrays_over_a_limit_is_refused(bench, make, words):
    files = {"pte": b"....ET12", "inputs": make(), "outputs": saved_arrays([1])}
    case = {"id": "x"} | {name: uploaded(bench, data) for name, data in files.items()}
    response = bench.http.post("/jobs", json={"cases": [case]})
    assert (response.status_code, words in response.text, "inputs" in response.text) == (422, True, True)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (wheel({"../outside.py": ""}), "outside its folder"),
        (wheel({"/tmp/outside.py": ""}), "outside its folder"),
        (wheel(requirements=["other @ file:///somewhere"]), "own package index"),
        (b"no archive", "not a whole wheel"),
    ],
    ids=["upwards", "absolute", "address", "garbage"],
)
def test_wheel_that_reaches_outside_is_refused(bench, data, words):
    build = {
        "name": "x",
        "kind": "wheel",
        "source": "executorch-1.7.0-py3-none-any.whl",
        "wheel": uploaded(bench, data),
    }
    response = bench.http.post("/builds", json=build)
    assert (response.status_code, words in response.text) == (422, True)


def test_rate_allows_a_burst_and_then_its_steady_pace():
    rates = Rates(per_s=5)
    assert not any(rates.wait_s("ci", 0) for _ in range(int(5 * BURST_S)))
    assert (rates.wait_s("ci", 0), rates.wait_s("other", 0)) == (pytest.approx(0.2), 0)
    assert [rates.wait_s("ci", 0.2) > 0 for _ in range(2)] == [False, True]


def test_token_over_its_rate_gets_429_and_workers_never_do(bench):
    ci, other, worker = bench.token("read"), bench.token("read", name="other"), bench.token("worker", name="w")
    bench.restart(requests_per_s=0.001)
    first, second = (bench.http.get("/jobs", headers=ci) for _ in range(2))
    assert (first.status_code, second.status_code, int(second.headers["retry-after"]) > 0) == (200, 429, True)
    assert bench.http.get("/jobs", headers=other).is_success
    assert all(bench.http.post("/leases", json={"holder": "w"}, headers=worker).is_success for _ in range(3))
