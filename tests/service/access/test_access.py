import re
from types import SimpleNamespace

import pytest

from hexrig.access import Scope
from hexrig_service.api.app import ROUTES
from hexrig_web.app import ROUTERS
from tests.service.fixtures import ADMIN_TOKEN, bearer
from tests.service.phone_rack import Rack
from tests.web.visitor import Visitor

READERS = {"read", "submit", "submit_code", "admin"}
SUBMITTERS, CODERS, ADMINS = READERS - {"read"}, {"submit_code", "admin"}, {"admin"}
HOLDERS = {"worker", "agent", "admin"}
EVERYONE = {*map(str, Scope), "nobody"}

# Any other GET is for readers. A route that changes something must be listed.
ALLOWED = {
    "GET /healthz|/ui/sign-in|/ui/style.css|/ui/static/.*": EVERYONE,
    "POST /ui/sign-in": EVERYONE,
    "POST /ui/sign-out": EVERYONE - {"nobody"},
    "GET /tokens|/audit-log|/ui/schedules/(new|edit)": ADMINS,
    "GET /ui/(jobs|hunts)/new": SUBMITTERS,
    "GET /artifacts/1": HOLDERS,
    "PUT /artifacts/1": HOLDERS,
    "POST /presence|/leases|/leases/1/(heartbeat|reuse|reports|release)": HOLDERS,
    "POST /leases/1/study": {"worker", "admin"},
    "POST /known-issues/check": READERS,
    "POST (/ui)?/(jobs|jobs/(new|count)|previews/.*|jobs/1/(rerun|cancel))": SUBMITTERS,
    "POST (/ui)?/(results/1/(rerun|triage|known-issue)|triages/1/cancel)": SUBMITTERS,
    "POST (/hunts|(/ui)?/(hunts/1/cancel|jobs/1/triage)|/ui/hunts/new)": SUBMITTERS,
    "POST (/ui)?/(known-issues|known-issues/1/remove|schedules/1/run|sweeps/1/cancel)": SUBMITTERS,
    "POST /devices/1/(reserve|release)|/ui/failures/group": SUBMITTERS,
    "POST /ui/(devices/1|schedules/(new|edit|1/1)|jobs/1/delete|toolchains/prove)": ADMINS,
    "PUT /known-issues": SUBMITTERS,
    "DELETE /known-issues/1": SUBMITTERS,
    "POST /builds|/toolchains": CODERS,
    "PUT /uploads/1": CODERS,
    "POST /uploads/(missing|parcel|direct|direct/1)": CODERS,
    "POST /artifacts": HOLDERS,
    "POST /artifacts/(parcel|direct|direct/1)": HOLDERS,
    "POST /(sdks|tokens|jobs/prune|devices/1/(qualify|drain))": ADMINS,
    "POST /(schedules/1/(pause|resume)|webhooks/1/test)": ADMINS,
    "PUT /(schedules|webhooks)/1": ADMINS,
    "PATCH /devices/1": ADMINS,
    "DELETE /(jobs|schedules|webhooks|tokens)/1": ADMINS,
}


def every_route(bench):
    found = {(method.upper(), path) for path, each in bench.get("/openapi.json")["paths"].items() for method in each}
    routes = [route for router in (*(each.router for each in ROUTES), *ROUTERS) for route in router.routes]
    found |= {(method, route.path) for route in routes for method in getattr(route, "methods", ())}
    return sorted({(method, re.sub("{.*?}", "1", path)) for method, path in found})


def allowed_to(method, path):
    for pattern, scopes in ALLOWED.items():
        if pattern.startswith(f"{method} ") and re.fullmatch(pattern.partition(" ")[2], path):
            return scopes
    return READERS if method == "GET" else "a decision, in this test's table"


@pytest.mark.real
def test_every_route_takes_just_the_scopes_that_it_should(new_bench):
    with new_bench("sqlite") as bench:
        # The first is the one that `DELETE /tokens/1` revokes.
        bench.token("read")
        headers = {scope.value: bench.token(scope) for scope in Scope} | {"nobody": {"Authorization": ""}}

        def is_let_in(method, path, scope):
            response = bench.http.request(method, path, headers=headers[scope], follow_redirects=False)
            # The sign-in form answers a missing token with itself.
            return response.status_code not in (401, 403) or "<form" in response.text

        routes = every_route(bench)
        found = {route: {scope for scope in headers if is_let_in(*route, scope)} for route in routes}
    assert len(routes) > 100
    assert {route: scopes for route, scopes in found.items() if scopes != allowed_to(*route)} == {}


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", f"Basic {ADMIN_TOKEN}"])
def test_what_is_no_token_opens_nothing(bench, authorization):
    for path in ("/jobs", "/", "/docs", "/openapi.json", "/no-such-route"):
        assert bench.http.get(path, headers={"Authorization": authorization}).status_code == 401


@pytest.mark.parametrize(
    ("path", "body", "scopes"),
    [
        ("/jobs", {"cases": ["op/mul/scalar"]}, SUBMITTERS),
        ("/jobs", {"cases": [{"id": "x", "source": "import torch"}]}, CODERS),
        ("/leases", {"holder": "x"}, {"worker", "admin"}),
        ("/leases", {"holder": "x", "phone": {"serial": "A1", "soc": "SM8650"}}, {"agent", "admin"}),
        ("/presence", {"name": "x", "role": "worker"}, {"worker", "admin"}),
        ("/builds", {"name": "mine", "kind": "python", "source": "/bin/sh"}, ADMINS),
    ],
    ids=["built-in case", "case file", "worker's claim", "phone's claim", "presence", "interpreter"],
)
def test_some_bodies_need_more_than_their_route(bench, path, body, scopes):
    assert {each for each in Scope if bench.http.post(path, json=body, headers=bench.token(each)).is_success} == scopes


def test_agent_reports_only_on_its_own_lease_even_with_anothers_fencing_token(bench):
    rack = Rack(bench, "A")
    job = rack.submit()
    lease = rack.cells("A")
    own, bench.http.headers = bench.http.headers, bench.token("agent", name="another rack")
    assert bench.send(lease, [(lease.batch.executions[0].cell, rack.ran())]).status_code == 410
    for action in ("heartbeat", "release"):
        assert bench.http.post(f"/leases/{lease.id}/{action}", json={"token": lease.token}).status_code == 410
    bench.http.headers = own
    assert bench.results(job) == []
    rack.end(lease, rack.ran())
    assert rack.verdicts(job) == ["pass"]


def test_token_is_stored_only_as_a_hash_and_can_be_revoked(bench):
    token = bench.post("/tokens", {"name": "ci", "scopes": ["read"]})
    assert bench.http.get("/jobs", headers=bearer(token["secret"])).status_code == 200
    assert bench.get("/tokens")["items"] == [token | {"secret": None}]
    stored = bench.all_rows()
    assert (len(stored["tokens"]), token["secret"] in str(stored)) == (1, False)
    bench.http.delete(f"/tokens/{token['id']}")
    assert bench.http.get("/jobs", headers=bearer(token["secret"])).status_code == 401


def test_token_expires_with_its_sessions(bench):
    token = bench.post("/tokens", {"name": "ci", "scopes": ["read"], "expires_in_s": 3600})
    visitor = Visitor(bench, token["secret"])
    bench.pass_time(3500)
    assert (bench.http.get("/jobs", headers=bearer(token["secret"])).status_code, visitor.is_signed_in) == (200, True)
    bench.pass_time(101)
    assert (bench.http.get("/jobs", headers=bearer(token["secret"])).status_code, visitor.is_signed_in) == (401, False)
    assert bench.get("/tokens")["items"][0]["expires_at"] == token["expires_at"]


def test_audit_log_has_changes_and_refused_attempts_but_no_secret_and_no_daily_traffic(bench):
    token = bench.post("/tokens", {"name": "ci", "scopes": ["submit"]})
    job = bench.submit()
    bench.work()
    bench.http.post("/tokens", json={"name": "x", "scopes": ["admin"]}, headers=bearer(token["secret"]))
    bench.http.put(
        "/webhooks/chat", json={"url": "https://chat.example/hidden-path", "secret": "a-hidden-key-of-some-length"}
    )
    Visitor(bench, token["secret"]).act(f"/ui/jobs/{job}/cancel")
    bench.http.delete(f"/tokens/{token['id']}")
    first = bench.get("/audit-log", limit=2)
    entries = first["items"] + bench.get(first["next"])["items"] + bench.get("/audit-log")["items"][4:]
    described = f"the token {token['id']}, ci, for submit"
    assert [(each["who"], each["method"], each["path"], each["status"], each["detail"]) for each in entries] == [
        ("admin", "DELETE", f"/tokens/{token['id']}", 204, described),
        ("ci", "POST", f"/ui/jobs/{job}/cancel", 303, None),
        ("admin", "PUT", "/webhooks/chat", 200, None),
        ("ci", "POST", "/tokens", 403, None),
        ("admin", "POST", "/tokens", 201, described),
    ]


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


@pytest.mark.parametrize("by_form", [False, True])
def test_guessing_tokens_is_slowed_and_holds_up_no_token_that_is_at_work(bench, monkeypatch, by_form):
    monkeypatch.setattr("hexrig_service.api.auth.time", SimpleNamespace(monotonic=lambda: 0.0))
    unused = bench.post("/tokens", {"name": "new", "scopes": ["read"]})["secret"]

    def status(secret):
        if by_form:
            return bench.http.post("/ui/sign-in", data={"token": secret}, follow_redirects=False).status_code
        return bench.http.get("/jobs", headers={"Authorization": f"Bearer {secret}"}).status_code

    assert {status("stale") for _ in range(30)} == {401}
    assert [status(f"guess-{number}") for number in range(25)] == [401] * 19 + [429] * 6
    assert (status(unused), bench.http.get("/jobs").status_code) == (429, 200)
    monkeypatch.setattr("hexrig_service.api.auth.time", SimpleNamespace(monotonic=lambda: 1.0))
    assert status(unused) in (200, 303)
