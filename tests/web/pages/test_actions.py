import html
import json
import re
from urllib.parse import quote

import pytest
from sqlalchemy import select
from yaml import safe_dump

from hexrig_service.store.schema import recipes
from tests.evidence import SIGNAL
from tests.service.fixtures import ADMIN_TOKEN
from tests.service.nightly.nights import sweep
from tests.service.phone_rack import Rack
from tests.web.markup import form_fields
from tests.web.visitor import Visitor

CELLS = {"precisions": "fp16", "socs": "SM8650", "sdks": "2.51.0"}


@pytest.fixture
def admin(bench):
    return Visitor(bench, ADMIN_TOKEN)


def job_shown(bench, response):
    assert response.status_code == 200, response.text
    return bench.job(response.url.path.rpartition("/")[2])


def test_empty_pages_say_what_to_do(admin):
    advice = {
        "/": "hexrig run suite:smoke",
        "/ui/matrix": "hexrig run suite:ops",
        "/ui/compare": "hexrig run suite:demo",
        "/ui/jobs": "hexrig run",
        "/ui/devices": "hexrig agent",
        "/ui/toolchains": "hexrig toolchain add",
        "/ui/schedules": "Add one",
        "/ui/known-issues": "mark it",
    }
    for path, words in advice.items():
        assert words in admin.get(path).text, path


def test_form_takes_text_as_people_paste_it_and_keeps_what_it_refuses(bench, admin):
    typed = {"cases": "\ufeffop/mul/scalar ,\r\n\r\n op/mul/rank0\r\n", "labels": "branch = main\r\n\r\npr=a=b\r\n"}
    job = job_shown(bench, admin.act("/ui/jobs/new", name=" mine ", **typed, **CELLS))
    assert (job["name"], job["cells"], job["labels"]) == ("mine", 2, {"branch": "main", "pr": "a=b"})

    mistakes = {
        "nearest: op/mul/scalar": {"cases": "op/mul/scalr"},
        "is not KEY=VALUE": {"labels": "main"},
        "is not NAME=VALUE": {"options": "dlbc"},
        "nearest: dlbc": {"options": "dlcb=true"},
        "SoCs: choose at least one": {"socs": []},
        "unknown SoC": {"socs": "SM1"},
        "Baseline: no result matches": {"baseline": "sdk:2.47.0"},
        "Labels: 'a b' must be made of letters": {"labels": "a b=c"},
        "Labels: it must have at most 200 characters": {"labels": "a=" + "c" * 201},
        "The case's text: syntax error in my-case.py": {"source": "def ("},
        "The case's id: '' must be one line": {"source": "import torch", "source_id": " "},
        "the text.yaml is malformed": {"source": "- [", "source_kind": "yaml"},
        "Cases: choose at least one": {"cases": ""},
    }
    for words, mistake in mistakes.items():
        refused = admin.act("/ui/jobs/new", **typed | CELLS | {"name": "kept"} | mistake)
        assert refused.status_code == 422
        assert words in html.unescape(refused.text)
        assert 'value="kept"' in refused.text
    assert job_shown(bench, admin.act(f"/ui/jobs/{job['id']}/cancel"))["state"] == "cancelled"


def test_form_gives_its_options_to_each_precision(bench, admin):
    typed = {"cases": "op/mul/scalar", "options": "delegate_mutable_buffers = true  float_ops=aten.mul, aten.add"}
    job_shown(bench, admin.act("/ui/jobs/new", **typed, **CELLS | {"precisions": ["fp16", "8a8w"]}))
    with bench.service.database.read() as tx:
        keys = set(tx.run(select(recipes.c.key)).scalars())
    assert keys == {
        "fp16[delegate_mutable_buffers=true]",
        "8a8w[delegate_mutable_buffers=true;float_ops=aten.add+aten.mul]",
    }


def test_form_sweeps_an_option_that_is_given_twice(bench, admin):
    typed = {"cases": "op/mul/scalar", "options": "cpu_ops= cpu_ops=aten.mul module_precisions=a.*:float"}
    job_shown(bench, admin.act("/ui/jobs/new", **typed, **CELLS | {"precisions": ["8a8w"]}))
    with bench.service.database.read() as tx:
        keys = set(tx.run(select(recipes.c.key)).scalars())
    assert keys == {"8a8w[module_precisions=a:float]", "8a8w[cpu_ops=aten.mul;module_precisions=a:float]"}


def test_failure_is_rerun_marked_as_known_and_triaged(bench, admin):
    job = bench.submit(socs=["SM8550", "SM8650"], recipes=[{"precision": "fp16", "dlbc": True}], precisions=None)
    bench.work(lambda target: -SIGNAL if target.soc == "SM8550" else SIGNAL)
    failure = bench.results(job)[0]
    address = f"/ui/results/{failure['id']}"

    assert job_shown(bench, admin.act(f"/ui/jobs/{job}/rerun"))["cells"] == 2
    assert job_shown(bench, admin.act(f"/ui/jobs/{job}/rerun", only="failed"))["cells"] == 1
    rerun = job_shown(bench, admin.act(f"{address}/rerun"))
    bench.work(lambda target: -SIGNAL if target.soc == "SM8550" else SIGNAL)
    (again,) = bench.results(rerun["id"])
    assert [again[name] for name in ("case_digest", "recipe", "soc", "reused")] == [
        failure["case_digest"],
        "fp16[dlbc=true]",
        "SM8550",
        False,
    ]

    group = f"/ui/failures/group?signature={quote(failure['signature'])}"
    assert admin.act(group, reason="signs flip", ticket="javascript:alert(1)").status_code == 422
    assert "covers 1 cell" in admin.act(group, reason="signs flip", expires="2999-01-01").text
    assert "Nothing fails that is not" in admin.get("/").text
    assert "op/mul/scalar" not in admin.get("/ui/matrix?untriaged=1").text
    admin.act(f"/ui/known-issues/{bench.get('/known-issues')['items'][0]['issue']['id']}/remove")
    assert "op/mul/scalar" in admin.get("/ui/matrix?untriaged=1").text

    stop = re.search(r"/ui/triages/\d+/cancel", admin.act(f"{address}/triage").text)[0]
    assert "Triage again" in admin.act(stop).text
    assert bench.get(f"/results/{failure['id']}/triage")["state"] == "cancelled"
    stop = re.search(r"/ui/triages/\d+/cancel", admin.act(f"{address}/triage", only_locate="true").text)[0]
    assert "Triage in full" in admin.act(stop).text
    assert bench.get(f"/results/{failure['id']}/triage")["only_locate"]


def test_schedule_is_added_paused_run_and_removed(bench, admin):
    form = CELLS | {"name": "Nightly", "cron": "0 2 * * *", "timezone": "Europe/Berlin", "cases": "op/mul/scalar"}
    assert admin.act("/ui/schedules/new", **form | {"cron": "nightly"}).status_code == 422
    assert "Europe/Berlin" in admin.act("/ui/schedules/new", **form).text
    assert "already" in admin.act("/ui/schedules/new", **form).text
    admin.act("/ui/schedules/nightly/pause")
    assert bench.get("/schedules/nightly")["paused"]

    started = admin.act("/ui/schedules/nightly/run").url.path
    admin.act(f"{started}/cancel")
    assert bench.get(started.removeprefix("/ui"))["state"] == "cancelled"
    assert "No schedules" in admin.act("/ui/schedules/nightly/remove").text


def test_phone_is_drained_and_checked_and_a_toolchain_proven_again(bench, admin):
    rack = Rack(bench, "A1")
    assert "drained by admin" in admin.act("/ui/devices/drain?serial=A1").text
    admin.act("/ui/devices/release?serial=A1")
    rack.submit()
    rack.fail_checks("A1")
    assert rack.state("A1") == "quarantined"
    assert "A1 is quarantined" in admin.get("/").text
    assert rack.device("A1")["reason"][:20] in admin.get("/ui/devices").text
    assert "asked for the known-good program" in admin.act("/ui/devices/qualify?serial=A1").text
    assert "unproven" in admin.act("/ui/toolchains/prove", build="1.6.0", sdk="2.51.0").text


def test_pass_rate_has_a_point_for_each_day(bench, admin):
    for output in (SIGNAL, -SIGNAL):
        bench.submit(fresh=True)
        assert "Day by day" not in admin.get("/").text
        bench.work(lambda target, output=output: output)
        bench.pass_time(86_400)
    assert re.findall(r"\d\d: (\d+)% of 1", admin.get("/").text) == ["100", "0"]


def test_failed_and_unfinished_cells_are_rerun_apart_and_the_job_tells_its_story(bench, admin):
    job = bench.submit(cases=["op/mul/*"], socs=["SM8550", "SM8650"])
    lease = bench.claim()
    for target in lease.batch.targets:
        bench.report(lease, (target.cell, bench.evidence.failed("lower")))
    page = admin.act(f"/ui/jobs/{job}/cancel").text
    left = bench.job(job)["cells"] - 2
    for words in ("Rerun 2 failed", f"Rerun {left} unfinished", "cancelled by admin", "op/mul/*"):
        assert words in page
    reruns = [job_shown(bench, admin.act(f"/ui/jobs/{job}/rerun", only=only)) for only in ("failed", "unfinished")]
    reruns.append(bench.post(f"/jobs/{job}/rerun", {"only": "failures"}))
    assert [each["cells"] for each in reruns] == [2, left, left + 2]
    assert bench.job(job)["reruns"] == [each["id"] for each in reruns]
    assert all(each["id"] in admin.get(f"/ui/jobs/{job}").text for each in reruns)


def test_form_that_is_sent_twice_makes_one_job(bench, admin):
    form = CELLS | {"cases": "op/mul/scalar", "once": "1"}
    jobs = [job_shown(bench, admin.act("/ui/jobs/new", **form | change))["id"] for change in ({}, {}, {"name": "b"})]
    admin.act(f"/ui/jobs/{jobs[0]}/cancel")
    reruns = [job_shown(bench, admin.act(f"/ui/jobs/{jobs[0]}/rerun", once=once))["id"] for once in "112"]
    assert [len(set(each[:2])) for each in (jobs, reruns)] == [1, 1]
    assert len(bench.get("/jobs")["items"]) == 4


OP_CASE = {"id": "mine/relu", "op": "aten.relu.default", "args": [{"shape": [2, 3]}]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("größe.PY", "import torch  # é\n"),
        ("cases.yml", safe_dump({"cases": [OP_CASE]})),
        ("case.json", json.dumps(OP_CASE, indent="\t")),
    ],
)
def test_chosen_file_is_read_as_people_save_it_and_brings_no_other_case(bench, admin, name, text, encoding):
    file = {"file": (name, text.replace("\n", "\r\n").encode(encoding))}
    fields = admin.http.post("/ui/previews/case-file", data={"key": admin.key}, files=file).json()["fields"]
    assert admin.act("/ui/previews/job", **fields, **CELLS).text == "1 cell of 1 case"
    job = job_shown(bench, admin.act("/ui/jobs/new", **fields, **CELLS))
    assert job["asked"]["cases"] == ["größe" if name.endswith("PY") else "mine/relu"]


def test_file_that_is_no_case_is_refused_by_name(admin):
    for name, data, words in [
        ("m.pt2", b"PK", "hexrig run"),
        ("a.py", b"\xff\x80\x80", "UTF-8"),
        ("a.py", b"#" * 2**19, "256 kB"),
    ]:
        answer = admin.http.post("/ui/previews/case-file", data={"key": admin.key}, files={"file": (name, data)})
        assert words in answer.json()["error"]


def test_marking_from_a_list_of_one_sdk_covers_that_sdk_and_can_be_narrowed_to_a_cell(bench, admin):
    job = bench.submit(socs=["SM8550", "SM8650"], sdks=["2.47.0", "2.48.40", "2.51.0"])
    bench.work(lambda target: SIGNAL if target.sdk == "2.47.0" else -SIGNAL)
    failure = bench.results(job)[-1]
    group = f"/ui/failures/group?signature={quote(failure['signature'])}"

    def covered_after(address, **form):
        assert admin.act(address, reason="seen", **form).status_code == 200
        (status,) = bench.get("/known-issues")["items"]
        assert status["passing"] == []
        cells = {(each["sdk"], each["soc"]) for each in bench.results(job) if each["known_issue"]}
        admin.act(f"/ui/known-issues/{status['issue']['id']}/remove")
        return cells

    assert "It covers 4 of the 4 cells listed here. It also holds for every later SDK." in admin.get(group).text
    assert len(covered_after(group)) == 4
    assert covered_after(f"{group}&sdk=2.48.40") == {("2.48.40", "SM8550"), ("2.48.40", "SM8650")}
    assert covered_after(f"{group}&result={failure['id']}") == {(failure["sdk"], failure["soc"])}
    scope = {"is_scoped": 1, "cases": "op/mul/scalar", "socs": "SM8550", "precisions": "fp16"}
    assert covered_after(group, **scope, sdk_from="2.51.0") == {("2.51.0", "SM8550")}
    preview = admin.act(group.replace("failures/group", "previews/issue") + "&sdk=2.48.40", **scope).text
    assert preview.startswith("It covers 1 of the 2 cells listed here, and 1 other.")

    late = admin.act(group, reason="kept words", expires="2001-01-01", **scope)
    assert (late.status_code, "Last day: 2001-01-01 has passed" in late.text, "kept words" in late.text) == (
        422,
        True,
        True,
    )
    assert "no failure is left" in admin.act(group, reason="seen", is_scoped=1).text


def test_edited_schedule_keeps_its_memory_and_what_the_form_lacks(bench, admin):
    job = {"cases": ["op/mul/scalar", OP_CASE], "sdks": ["2.51"], "recipes": [{"precision": "8a8w", "dlbc": True}]}
    job |= {"labels": {"team": "npu"}, "priority": 5, "options": {"observer": ["minmax", "moving_average"]}}
    before = bench.http.put("/schedules/nightly", json={"cron": "0 2 * * *", "job": job}).json()["definition"]
    assert "newly failing" in sweep(bench, lambda target: -SIGNAL)["headline"]

    address = "/ui/schedules/edit?name=nightly"
    form = form_fields(admin.get(address).text, address) | {"cron": "30 3 * * *", "key": admin.key}
    assert admin.http.post(address, data=form).url.path == "/ui/schedules"
    assert bench.get("/schedules/nightly")["definition"] == before | {"cron": "30 3 * * *"}
    assert sweep(bench, lambda target: -SIGNAL)["headline"] == "no news"

    assert admin.http.post(address, data=form | {"cases": "", "socs": ["SM8550"]}).url.path == "/ui/schedules"
    job = bench.get("/schedules/nightly")["definition"]["job"]
    assert ([case["id"] for case in job["cases"]], job["socs"], job["priority"]) == (["mine/relu"], ["SM8550"], 5)


def test_token_that_may_not_act_is_told_why(bench):
    job = bench.submit()
    reader = Visitor(bench, bench.post("/tokens", {"name": "viewer", "scopes": ["read"]})["secret"])
    for path, scope in [(f"/ui/jobs/{job}", "submit"), ("/ui/schedules", "admin"), ("/ui/toolchains", "admin")]:
        assert f"needs the scope <code>{scope}</code>" in reader.get(path).text
    assert "needs the scope" not in Visitor(bench, ADMIN_TOKEN).get(f"/ui/jobs/{job}").text
    secret = bench.post("/tokens", {"name": "rack", "scopes": ["agent"]})["secret"]
    assert "only the scope <code>agent</code>" in Visitor(bench).http.post("/ui/sign-in", data={"token": secret}).text
