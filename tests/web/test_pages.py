import pytest

from hexrig_web.sign_in import sign_in_link
from tests.evidence import SIGNAL
from tests.service.fixtures import ADMIN_TOKEN

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def browser(bench):
    del bench.http.headers["Authorization"]
    bench.http.headers["Accept"] = "text/html"
    return bench.http


def test_empty_dashboard_says_what_to_do(bench):
    assert "hexrig run" in bench.http.get("/").text


def test_pages_lead_from_the_matrix_to_the_reason(bench):
    job = bench.submit(socs=["SM8550", "SM8650"], sdks=["2.47.0", "2.51.0"])
    bench.work(lambda target: -SIGNAL if (target.soc, target.sdk) == ("SM8550", "2.51.0") else SIGNAL)
    (failure,) = [result for result in bench.results(job) if result["verdict"] == "mismatch"]

    for path in ("/", f"/ui/jobs/{job}"):
        page = bench.http.get(path).text
        for words in ("op/mul/scalar", "SM8550", "SM8650", "emulator", f'href="/ui/results/{failure["id"]}"'):
            assert words in page
    assert "SM8550" not in bench.http.get("/", params={"select": "soc:SM8650"}).text
    assert failure["summary"] in bench.http.get(f"/ui/results/{failure['id']}").text
    assert "1 regressed" in bench.http.get("/ui/compare?base=sdk:2.47.0&candidate=sdk:2.51.0").text


def test_users_text_stays_text(bench):
    job = bench.submit(name=MARKUP, labels={"note": MARKUP}, cases=[{"id": MARKUP, "op": "aten.relu"}])
    bench.work(compiled=bench.evidence.failed("lower", message=MARKUP, log=MARKUP))
    result = bench.results(job)[0]["id"]
    for path in ("/", f"/?select={MARKUP}", f"/ui/jobs/{job}", f"/ui/results/{result}", f"/ui/compare?base={MARKUP}"):
        response = bench.http.get(path)
        assert "&lt;img" in response.text
        assert "<img" not in response.text
        assert "default-src 'none'" in response.headers["content-security-policy"]


def test_browser_without_a_session_is_asked_to_sign_in(browser):
    assert browser.get("/").url.path == "/ui/sign-in"
    assert browser.post("/ui/sign-in", data={"token": "wrong"}).status_code == 401


def test_link_from_hexrig_up_signs_in_until_it_expires(bench, browser):
    assert browser.get(sign_in_link(bench.service, "")).url.path == "/"
    bench.pass_time(25 * 3600)
    assert browser.get("/").url.path == "/ui/sign-in"


def test_session_of_an_admin_can_only_read(browser):
    assert browser.post("/ui/sign-in", data={"token": ADMIN_TOKEN}).url.path == "/"
    assert ADMIN_TOKEN not in browser.cookies["hexrig_session"]
    assert browser.get("/tokens").status_code == 403
    assert browser.post("/jobs", json={"cases": ["suite:smoke"]}, headers={"Accept": "*/*"}).status_code == 401


def test_api_is_described_without_loading_from_another_site(bench):
    assert "https://" not in bench.http.get("/docs").text
    assert {"/jobs", "/compare"} <= bench.get("/openapi.json")["paths"].keys()
