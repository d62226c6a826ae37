import re
from urllib.parse import quote

import pytest
from sqlalchemy import select

from hexrig_service.store.schema import recipes
from tests.evidence import SIGNAL
from tests.service.fixtures import ADMIN_TOKEN
from tests.service.phone_rack import Rack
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
        "socs: choose at least one": {"socs": []},
        "unknown SoC": {"socs": "SM1"},
        "baseline: no result matches": {"baseline": "sdk:2.47.0"},
    }
    for words, mistake in mistakes.items():
        refused = admin.act("/ui/jobs/new", **typed | CELLS | {"name": "kept"} | mistake)
        assert refused.status_code == 422
        assert words in refused.text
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
    assert job_shown(bench, admin.act(f"/ui/jobs/{job}/rerun", only="failures"))["cells"] == 1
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

    sweep = admin.act("/ui/schedules/nightly/run").url.path
    admin.act(f"{sweep}/cancel")
    assert bench.get(sweep.removeprefix("/ui"))["state"] == "cancelled"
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
