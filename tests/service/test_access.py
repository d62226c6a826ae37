import re

import pytest

OPEN_PATHS = {"/healthz"}
ALLOWED = {
    "read": {"GET /jobs"},
    "submit": {"GET /jobs", "POST /jobs"},
    "submit_code": {"GET /jobs", "POST /jobs", "POST /jobs with code"},
    "worker": {"POST /leases", "GET /artifacts"},
    "agent": {"POST /leases for a phone", "GET /artifacts"},
}
REQUESTS = {
    "GET /jobs": ("GET", "/jobs", None),
    "POST /jobs": ("POST", "/jobs", {"cases": ["op/mul/scalar"]}),
    "POST /jobs with code": ("POST", "/jobs", {"cases": [{"id": "x", "source": "import torch"}]}),
    "POST /leases": ("POST", "/leases", {"holder": "x"}),
    "POST /leases for a phone": ("POST", "/leases", {"holder": "x", "phone": {"serial": "A1", "soc": "SM8650"}}),
    "GET /artifacts": ("GET", f"/artifacts/{'0' * 64}", None),
    "POST /builds": ("POST", "/builds", {"name": "mine", "kind": "python", "source": "/bin/sh"}),
    "POST /tokens": ("POST", "/tokens", {"name": "x", "scopes": ["admin"]}),
}


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Basic admin-secret"])
def test_every_route_but_health_needs_a_token(bench, authorization):
    routes = [(method, path) for path, methods in bench.get("/openapi.json")["paths"].items() for method in methods]
    routes += [("get", path) for path in ("/", "/ui/jobs/1", "/ui/results/1", "/ui/compare", "/docs", "/openapi.json")]
    for method, path in routes:
        response = bench.http.request(method, re.sub("{.*?}", "1", path), headers={"Authorization": authorization})
        assert response.status_code == (200 if path in OPEN_PATHS else 401), (method, path)


@pytest.mark.parametrize("scope", ALLOWED)
def test_scope_allows_its_own_routes_only(bench, scope):
    headers = bearer(bench.post("/tokens", {"name": "ci", "scopes": [scope]})["secret"])
    allowed = {
        name
        for name, (method, path, body) in REQUESTS.items()
        if bench.http.request(method, path, json=body, headers=headers).status_code != 403
    }
    assert allowed == ALLOWED[scope]


def test_token_is_stored_only_as_a_hash_and_can_be_revoked(bench):
    token = bench.post("/tokens", {"name": "ci", "scopes": ["read"]})
    assert bench.http.get("/jobs", headers=bearer(token["secret"])).status_code == 200
    assert bench.get("/tokens")["items"] == [token | {"secret": None}]
    for path in bench.service.settings.home.glob("hexrig.db*"):
        assert token["secret"].encode() not in path.read_bytes()

    bench.http.delete(f"/tokens/{token['id']}")
    assert bench.http.get("/jobs", headers=bearer(token["secret"])).status_code == 401


def test_reader_gets_a_results_own_artifacts_and_no_other(bench):
    job = bench.submit()
    other = bench.evidence.blob("an SDK's library")
    bench.work()
    (result,) = bench.results(job)
    program = bench.evidence.compiled().program
    assert bench.http.get(f"/results/{result['id']}/artifacts/{program.digest}").content == b"a program"
    assert bench.service.artifacts.has(other)
    assert bench.http.get(f"/results/{result['id']}/artifacts/{other.digest}").status_code == 404


def test_artifact_under_a_wrong_digest_is_not_kept(bench):
    path = f"/artifacts/{'0' * 64}"
    assert bench.http.put(path, content=b"something").status_code == 422
    assert bench.http.get(path).status_code == 404
