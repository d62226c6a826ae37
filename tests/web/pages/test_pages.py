"""Pages that only read, all from one service."""

import csv
import html
import io
import re
import shlex
from collections import Counter, deque
from urllib.parse import parse_qs, urldefrag, urljoin

import pytest

from hexrig.gate import Gate
from hexrig.inputs.case_file import check_case
from hexrig.job import JobRequest
from hexrig.reports.advice import advise
from hexrig_web.app import ROUTERS
from hexrig_web.views import change_list
from tests.service.fixtures import ADMIN_TOKEN, DATABASES
from tests.web import busy_lab
from tests.web.busy_lab import MARKUP, SECRET_SOURCE, SERIAL
from tests.web.markup import Markup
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
    sides = {side: f"job:{busy.job},sdk:{sdk}" for side, sdk in [("base", "2.47.0"), ("candidate", "2.51.0")]}
    assert "2 regressed" in text_of(bench.http.get("/ui/compare", params=sides))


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
    assert lines[2:] == [
        "| `op/mul/scalar` | mismatch, on the emulator | pass, on the emulator | no result | no result |"
    ]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/ui/nothing", 404, "no such page"),
        ("/ui/results/999", 404, "no result 999"),
        ("/ui/results/99999999999999999999", 404, "no such page"),
        ("/ui/results/1/logs/0", 404, "no log 0"),
        ("/ui/results/1/graphs/after?partition=7", 404, "no graph"),
        ("/ui/matrix?sdk=2.5", 422, "unknown SDK"),
        ("/ui/matrix?precision=8a8", 422, "nearest: 8a8w"),
        ("/ui/matrix?verdict=wrong", 422, "erdict"),
        ("/ui/compare?base=sdk:2.47.0&candidate=soc:SM8450", 422, "no result matches"),
        ("/ui/jobs?q=%00", 422, "must be one line"),
        ("/ui/failures/group?signature=gone", 404, "any more"),
    ],
)
def test_bad_address_is_a_page_that_says_why(bench, busy, path, status, words):
    response = bench.http.get(path, headers={"Accept": "text/html"})
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert words in response.text


def test_every_link_on_every_kind_of_page_opens(bench, busy):
    visitor, pages, broken = Visitor(bench, ADMIN_TOKEN), {}, []
    waiting, followed = deque((path, "the start") for path in busy.pages), Counter()
    while waiting:
        link, source = waiting.popleft()
        address, fragment = urldefrag(link)
        if address not in pages:
            response = visitor.get(address)
            is_page = response.headers["content-type"].startswith("text/html") and "/report?" not in address
            pages[address] = Markup(response.text if is_page else "")
            broken += [(source, link, response.status_code)] * (response.status_code != 200)
            # Filters combine without end, so only so many views of each kind have their own links followed.
            path, _, query = address.partition("?")
            followed[kind := (path, *sorted(parse_qs(query)))] += 1
            if followed[kind] <= 3 and len(kind) < 7:
                onward = (urljoin(address, each) for each in pages[address].links)
                waiting += [(each, address) for each in onward if each.startswith("/")]
        broken += [(source, link, "no such part")] * bool(fragment and fragment not in pages[address].ids)
    assert broken == []

    routes = [route for router in ROUTERS[2:-1] for route in router.routes if "GET" in route.methods]
    opened = {address.partition("?")[0] for address in pages}
    unopened = {route.path for route in routes if not any(map(route.path_regex.match, opened))}
    assert unopened == {"/ui/results/{result_id}/reason"}


@pytest.mark.parametrize(
    "text", ["owner=a\N{NO-BREAK SPACE}b", "a\u2028b\u200b", "%_\\[*", "=", "\t", "\ufeffsdk:ß", "x" * 201]
)
def test_no_typed_text_breaks_a_page(bench, busy, text):
    fields = {"jobs": "q", "faults": "q sdk", "matrix": "q select sdk build", "failures": "q select soc precision"}
    for page, names in fields.items():
        for name in names.split():
            response = bench.http.get(f"/ui/{page}", params={name: text}, headers={"Accept": "text/html"})
            assert response.status_code in (200, 404, 422)
            assert not re.search(r"should match|Input should|String should", response.text)


@pytest.mark.parametrize("typed", ["torch.mul", "aten::mul", "mul*", "aten.mul.Tensor", "op/mul/*", "MISMATCH scalar"])
def test_one_search_finds_an_op_on_every_page(bench, busy, typed):
    for page in ("matrix", "failures", "faults"):
        text = bench.http.get(f"/ui/{page}", params={"q": typed, "precision": "fp16"}).text
        assert re.search('class="verdict mismatch', text), page
    assert (busy.job in bench.http.get("/ui/jobs", params={"q": typed}).text) == (" " not in typed)
    assert bench.get("/results", search=typed)["items"]


def test_search_finds_verdicts_and_jobs_and_tells_of_what_the_filters_hide(bench, busy):
    def shown(page, **query):
        return text_of(bench.http.get(f"/ui/{page}", params=query))

    assert "op/relu/" in shown("failures", q="run error", show="all")
    for typed in ("conv k=3", "Conv K = 3", busy.troubled, busy.troubled[:7], "owner=a\N{NO-BREAK SPACE}b"):
        assert "conv k=3" in shown("jobs", q=typed).partition("Submitted")[2], typed
    assert "No job matches" in shown("jobs", q="owner=a")
    assert "The search finds the job conv k=3." in shown("matrix", q=busy.troubled)
    assert "also finds jobs in other states" in shown("jobs", q="conv k=3", state="cancelled")
    assert "also finds 1 result of the build mine" in shown("matrix", q="op/abs")
    assert re.search(r"also finds \d+ failures?\.", shown("failures", q="op/mul", soc="SM8650", sdk="2.47.0"))
    assert "Outside these filters" not in shown("matrix", q="op/mul", sdk="all", soc="all", precision="all")


@pytest.mark.parametrize(
    ("base", "candidate", "stance"),
    [
        ("sdk:2.47.0", "sdk:2.51.0", "Do not upgrade yet"),
        ("sdk:2.48.40,soc:SM8550", "sdk:2.48.40,soc:SM8550", "Upgrade, with care"),
        ("build:mine", "executor:device", "Too little evidence to upgrade"),
        ("sdk:2.47.0,soc:SM8550", "sdk:2.47.0,soc:SM8550", "Upgrade"),
    ],
)
def test_compare_gives_the_reports_advice_and_reasons_with_losses_first(bench, busy, base, candidate, stance):
    sides = {"base": base, "candidate": candidate}
    advice = advise(Gate.model_validate(bench.get("/compare/gate", **sides)))
    banner = bench.http.get("/ui/compare", params=sides).text.partition('id="advice"')[2].partition("</ul>")[0]
    reasons = [html.unescape(re.sub("</?b>", "", each)) for each in re.findall("<li>(.*?)</li>", banner)]
    assert advice.stance == stance
    assert f">{stance}</h2>" in banner
    assert (sorted(reasons), tuple(reasons[: len(advice.losses)])) == (sorted(advice.reasons), advice.losses)


def test_all_cells_of_a_cause_are_listed_a_page_at_a_time(bench, busy, monkeypatch):
    monkeypatch.setattr(change_list, "PAGE_SIZE", 4)
    sides = {"base": "sdk:2.47.0", "candidate": "sdk:2.51.0"}
    address = next(
        each for each in Markup(bench.http.get("/ui/compare", params=sides).text).links if "/changes" in each
    )
    listed = set()
    while address:
        page = bench.http.get(address).text
        listed |= {int(each) for each in re.findall(r'href="/ui/results/(\d+)', page)}
        address = html.unescape("".join(re.findall('href="([^"]*)">Next', page)))
    changes = bench.get("/compare", **sides, change="regressed")["items"]
    wanted = {each[side]["id"] for each in changes for side in sides if each["candidate"]["verdict"] == "run_error"}
    assert (listed, len(wanted) > 8) == (wanted, True)


def test_failures_exports_hold_the_view(bench, busy):
    rows = list(csv.DictReader(io.StringIO(bench.http.get("/ui/failures.csv?soc=SM8550&q=same-shape").text)))
    assert [(row["case"], row["soc"], row["verdict"]) for row in rows] == [("op/mul/same-shape", "SM8550", "mismatch")]
    assert "| mismatch | 1 | `op/mul/same-shape` |" in bench.http.get("/ui/failures.md?soc=SM8550&q=same-shape").text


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
