from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient

from hexrig_service.service import Service
from hexrig_web.app import ROUTERS, create_app
from hexrig_web.pages.sign_in import sign_in_link
from tests.service.fixtures import ADMIN_TOKEN
from tests.web.visitor import Visitor

JOB = {"cases": "op/mul/scalar", "precisions": "fp16", "socs": "SM8650", "sdks": "2.51.0"}
SOME_PATH_VALUES = {
    "result_id": 1,
    "issue_id": 1,
    "triage_id": 1,
    "sweep_id": 1,
    "hunt_id": 1,
    "job_id": "a",
    "name": "a",
}


def token(bench, scope):
    return bench.post("/tokens", {"name": scope, "scopes": [scope]})


def test_browser_is_asked_to_sign_in_and_comes_back_to_its_page(bench):
    visitor = Visitor(bench)
    asked = visitor.get("/ui/jobs?state=running")
    assert asked.url.path == "/ui/sign-in"
    assert 'name="next" value="/ui/jobs?state=running"' in asked.text
    for secret in ("wrong", "", token(bench, "worker")["secret"]):
        assert visitor.http.post("/ui/sign-in", data={"token": secret}).status_code == 401

    assert visitor.sign_in(f" {ADMIN_TOKEN}\r\n", next="/ui/jobs?state=running") == "/ui/jobs?state=running"
    for elsewhere in (
        "//example.com",
        "https://example.com/ui/",
        "/\\example.com",
        "/ui/\r\nSet-Cookie: a=b",
        "/ui/matrix.csv",
    ):
        assert visitor.sign_in(ADMIN_TOKEN, next=elsewhere) == "/"


def test_session_has_its_tokens_scopes_and_no_more(bench):
    own_code = JOB | {"source": "import torch"}
    schedule = JOB | {"name": "nightly", "cron": "0 2 * * *"}
    expected = {"read": [403, 403, 403], "submit": [200, 403, 403], "admin": [200, 200, 200]}
    for scope, statuses in expected.items():
        visitor = Visitor(bench, token(bench, scope)["secret"])
        forms = (("/ui/jobs/new", JOB), ("/ui/jobs/new", own_code), ("/ui/schedules/new", schedule))
        assert [visitor.act(path, **form).status_code for path, form in forms] == statuses
        assert [visitor.get(path).status_code for path in ("/ui/jobs/new", "/ui/schedules/new")] == statuses[::2]
        assert ("Submit a job" in visitor.get("/ui/jobs").text) == (scope != "read")
    assert [job["submitter"] for job in bench.get("/jobs")["items"]] == ["admin", "admin", "submit"]


def test_no_form_works_for_a_reader_or_without_the_sessions_key(bench):
    admin, other, reader = (
        Visitor(bench, secret) for secret in (ADMIN_TOKEN, ADMIN_TOKEN, token(bench, "read")["secret"])
    )
    paths = {route.path for router in ROUTERS for route in router.routes if "POST" in route.methods}
    assert len(paths) > 12
    for template in paths - {"/ui/sign-in", "/ui/sign-out"}:
        path = template.format(action="pause", **SOME_PATH_VALUES)
        assert "lacks the scope" in reader.act(path).text, path
        for key in ("", other.key):
            assert admin.http.post(path, data=JOB | {"key": key}).status_code == 403, path
    assert bench.get("/jobs")["items"] == []


def test_form_from_another_origin_is_refused_even_with_the_key(bench):
    visitor = Visitor(bench, ADMIN_TOKEN)
    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://testserver:8001"}, {"Origin": "null"}):
        for path in ("/ui/jobs/new", "/ui/sign-in", "/ui/sign-out"):
            form = JOB | {"key": visitor.key, "token": ADMIN_TOKEN}
            assert visitor.http.post(path, data=form, headers=headers).status_code == 403
    own = {"Origin": "http://testserver"}
    assert visitor.http.post("/ui/jobs/new", data=JOB | {"key": visitor.key}, headers=own).status_code == 200


def test_cookie_that_another_port_receives_can_only_read(bench):
    visitor = Visitor(bench, ADMIN_TOKEN)
    cookie = visitor.http.cookies["hexrig_session"]
    link = sign_in_link(bench.service, "").partition("=")[2]
    assert visitor.key not in visitor.get("/ui/jobs/new").text
    assert visitor.get("/jobs").status_code == 200
    assert visitor.get("/tokens").status_code == 403
    assert visitor.http.post("/jobs", json={"cases": ["suite:smoke"]}, headers={"Accept": "*/*"}).status_code == 401
    for secret in (cookie, visitor.key, link):
        assert bench.http.get("/jobs", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
        assert not any(secret.encode() in path.read_bytes() for path in bench.service.settings.home.glob("hexrig.db*"))
    assert Visitor(bench).http.post("/ui/sign-in", data={"token": cookie}).status_code == 401
    assert Visitor(bench).http.get("/", headers={"Cookie": f"hexrig_session={link}"}).url.path == "/ui/sign-in"


def test_session_ends_at_sign_out_with_its_token_and_in_time(bench):
    revoked = token(bench, "submit")
    leaving, of_revoked, staying = (Visitor(bench, secret) for secret in (ADMIN_TOKEN, revoked["secret"], ADMIN_TOKEN))
    by_link = Visitor(bench)
    link = sign_in_link(bench.service, "")
    assert by_link.get(link).url.path == "/"

    cookie = leaving.http.cookies["hexrig_session"]
    leaving.act("/ui/sign-out")
    leaving.http.cookies["hexrig_session"] = cookie
    bench.http.delete(f"/tokens/{revoked['id']}")
    # SQLite gives the next token the revoked one's id.
    token(bench, "admin")
    assert [each.is_signed_in for each in (leaving, of_revoked, by_link, staying)] == [False, False, True, True]

    bench.pass_time(25 * 3600)
    assert (by_link.is_signed_in, staying.is_signed_in, by_link.get(link).status_code) == (False, True, 401)
    bench.pass_time(30 * 86_400)
    assert not staying.is_signed_in


@pytest.mark.parametrize(("configured", "status"), [(ADMIN_TOKEN, 200), ("another-secret", 401)])
def test_session_holds_in_another_process_until_the_configured_token_changes(bench, configured, status):
    cookies = Visitor(bench, ADMIN_TOKEN).http.cookies
    service = Service.open(bench.service.settings.model_copy(update={"token": configured}))
    assert TestClient(create_app(service), cookies=cookies).get("/ui/jobs").status_code == status
    service.close()


def test_public_address_makes_the_link_and_a_secure_cookie(bench):
    bench.service.settings = bench.service.settings.model_copy(update={"public_url": "https://lab.example/"})
    link = urlsplit(sign_in_link(bench.service, "http://127.0.0.1:1"))
    assert link[:3] == ("https", "lab.example", "/ui/sign-in")
    response = Visitor(bench).http.get(f"{link.path}?{link.query}", follow_redirects=False)
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))
