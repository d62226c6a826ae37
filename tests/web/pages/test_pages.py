"""Pages that only read, all from one service."""

import csv
import html
import io
import re
import shlex

import pytest

from hexrig.inputs.case_file import check_case
from hexrig.job import JobRequest
from tests.service.fixtures import DATABASES
from tests.web import busy_lab
from tests.web.busy_lab import MARKUP, SECRET_SOURCE, SERIAL
from tests.web.visitor import Visitor


@pytest.fixture(scope="module", params=DATABASES)
def bench(request, new_bench):
    with new_bench(request.param) as bench:
        yield bench


@pytest.fixture(scope="module")
def busy(bench):
    return busy_lab.fill(bench)


@pytest.fixture
def public(bench):
    private = bench.service.settings
    bench.service.settings = private.model_copy(update={"public_reading": True})
    yield Visitor(bench)
    bench.service.settings = private


def text_of(response):
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def test_overview_says_what_broke_how_much_passes_and_how_the_lab_is(bench, busy):
    response, (sweep,) = bench.http.get("/"), bench.get("/sweeps")["items"]
    for words in (
        f"nightly: {sweep['headline']}",
        sweep["news"][0]["summary"],
        "op/mul/scalar",
        "Pass rate on phones",
        "100% of 1",
        "No worker",
    ):
        assert words in text_of(response)
    assert busy.mismatch["summary"] in text_of(response)
    assert "SM8550" not in bench.http.get("/", params={"select": "soc:SM8650"}).text.partition("<table")[2]


def test_job_and_matrix_lead_to_the_reason(bench, busy):
    for path in ("/ui/matrix", f"/ui/jobs/{busy.job}"):
        assert (
            f'href="/ui/results/{busy.mismatch["id"]}" class="verdict mismatch emulator"' in bench.http.get(path).text
        )
    cell = text_of(bench.http.get(f"/ui/results/{busy.mismatch['id']}"))
    assert busy.mismatch["summary"] in cell
    assert "Broken from 2.51.0" in cell
    assert "2 regressed" in text_of(bench.http.get("/ui/compare?base=sdk:2.47.0&candidate=sdk:2.51.0"))


def test_phones_cell_has_its_latency(bench, busy):
    assert "median2.5 ms" in text_of(bench.http.get(f"/ui/results/{busy.on_phone['id']}"))


def test_scripts_cell_has_its_latency_by_method_and_its_speed_of_decoding(bench, busy):
    text = "".join(text_of(bench.http.get(f"/ui/results/{busy.decoding['id']}")).split())
    for shown in ("4samplesofdecode", "firsttoken41.5ms", "tokensasecond104.2", "300.0MB", "decode48.5ms12ms50ms"):
        assert shown in text


def test_diagnostic_has_its_line_marked(bench, busy):
    for suffix in ("", "/logs/1"):
        marked = re.findall("<mark>(.*)</mark>", bench.http.get(f"/ui/results/{busy.own_error['id']}{suffix}").text)
        assert marked
        assert all(line.endswith("has incorrect Rank 6.") for line in marked)


def test_command_for_an_own_case_names_a_job_file_of_the_same_case(bench, busy):
    address = f"/ui/results/{busy.own_error['id']}"
    command = re.search(r"hexrig run .*? --fresh", text_of(bench.http.get(address)))[0]
    download = bench.http.get(f"{address}/case.json")
    assert f'filename="{shlex.split(command)[2]}"' in download.headers["content-disposition"]
    (case,) = JobRequest.model_validate(download.json()).cases
    assert (case.id, check_case(case).digest) == (busy.own_error["case"], busy.own_error["case_digest"])


def test_users_text_stays_text(bench, busy):
    typed = [f"/ui/{page}={MARKUP}" for page in ("matrix?q", "matrix?select", "matrix?sdk", "compare?base", "jobs?q")]
    responses = [bench.http.get(path) for path in (*busy.pages, *typed)]
    assert {response.status_code for response in responses[: len(busy.pages)]} == {200}
    for response in responses:
        assert "<img src=x" not in response.text
        assert not re.search(r"<[a-z]+ [^<>]*\bstyle=|<style|<script>", response.text)
        assert "default-src 'none'; script-src 'self';" in response.headers["content-security-policy"]
    assert sum("&lt;img" in response.text for response in responses) > 15
    assert not re.search(r"(?<!`)<img", bench.http.get("/ui/matrix.md").text)


def test_exports_hold_the_view_and_say_where_each_cell_ran(bench, busy):
    rows = list(csv.DictReader(io.StringIO(bench.http.get("/ui/matrix.csv?q=my/").text)))
    assert [(row["case"], row["verdict"], row["executor"]) for row in rows] == [("my/0", "pass", "device")]
    lines = bench.http.get("/ui/matrix.md?precision=fp16&executor=emulator&q=scalar").text.splitlines()
    assert lines[2:] == ["| `op/mul/scalar` | mismatch, on the emulator | pass, on the emulator |"]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/ui/nothing", 404, "no such page"),
        ("/ui/results/999", 404, "no result 999"),
        ("/ui/results/99999999999999999999", 422, "result_id"),
        ("/ui/results/1/logs/0", 404, "no log 0"),
        ("/ui/results/1/graphs/after?partition=7", 404, "no graph"),
        ("/ui/matrix?sdk=2.5", 422, "unknown SDK"),
        ("/ui/matrix?precision=8a8", 422, "nearest: 8a8w"),
        ("/ui/matrix?verdict=wrong", 422, "erdict"),
        ("/ui/compare?base=sdk:2.47.0&candidate=soc:SM8750", 422, "no result matches"),
        ("/ui/jobs?q=%00", 422, "should match"),
        ("/ui/failures/group?signature=gone", 404, "any more"),
    ],
)
def test_bad_address_is_a_page_that_says_why(bench, busy, path, status, words):
    response = bench.http.get(path, headers={"Accept": "text/html"})
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert words in response.text


def test_public_sees_verdicts_but_no_code_log_or_lab(busy, public):
    shown = {path: response for path in busy.pages if (response := public.get(path)).url.path != "/ui/sign-in"}
    assert {path.partition("?")[0].split("/")[2] for path in shown if path != "/"} == {
        "matrix",
        "compare",
        "failures",
        "known-issues",
        "jobs",
        "results",
    }
    for path, response in shown.items():
        for secret in (SERIAL, "secret layer", "a private line", 'method="post"', 'id="triage"', "nightly:"):
            assert secret not in response.text, path
    assert "aten.mul" in text_of(shown[f"/ui/results/{busy.mismatch['id']}"]).partition("The case")[2]

    own = busy.own_error["id"]
    for path in (f"/ui/results/{own}/case.json", f"/ui/results/{own}/graphs/exported", f"/results/{own}", "/webhooks"):
        assert public.http.get(path, headers={"Accept": "*/*"}).status_code == 401, path
    assert public.act(f"/ui/jobs/{busy.job}/rerun").url.path == "/ui/sign-in"
    assert public.http.get("/", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_reader_sees_the_source_that_the_public_does_not(bench, busy):
    assert " ".join(SECRET_SOURCE.split()) in text_of(bench.http.get(f"/ui/results/{busy.own_error['id']}"))


def test_api_is_described_without_loading_from_another_site(bench):
    assert "https://" not in bench.http.get("/docs").text
    assert {"/jobs", "/compare"} <= bench.get("/openapi.json")["paths"].keys()
