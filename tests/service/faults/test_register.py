import io
import zipfile

import pytest

from hexrig.abilities import all_abilities
from hexrig.graph import Graph, Node
from tests.evidence import SIGNAL
from tests.service.fixtures import ADMIN_TOKEN
from tests.service.triage.test_triage import PORTABLE, run_jobs, tell
from tests.web.visitor import Visitor

ABILITIES = sorted(all_abilities())
SDKS = ["2.47.0", "2.48.40", "2.50.40", "2.51.0"]
MINE = {"id": "mine", "op": "aten.mul.Tensor", "args": [{"shape": [4, 16]}, 3]}
SAME_IN_ONNX = {"varied": "front_end", "value": "ONNX Runtime", "outcome": "same"}


def compiled_as(bench, op):
    nodes = [Node(name="x", op="input", dtype="float32", shape=(4, 16)), Node(name="y", op=op, inputs=("x",))]
    return bench.evidence.compiled(exported_graph=bench.evidence.blob(Graph(nodes=nodes).model_dump_json()))


def run(bench, *cases, op="aten.mul.Tensor", bad=SDKS, **changes):
    job = bench.submit(cases=list(cases), **changes)
    bench.work(lambda target: -SIGNAL if target.sdk in bad else SIGNAL, compiled_as(bench, op))
    return job


def faults(bench, **which):
    return bench.get("/faults", **which)["items"]


def see_triages_through(bench):
    while lease := run_jobs(bench, abilities=ABILITIES):
        tell(bench, lease, portable=PORTABLE, front_end=SAME_IN_ONNX, location_note="None.", reduced_note="None.")
        bench.release(lease)
    bench.pass_time(0)


def test_cells_with_one_cause_are_one_fault_with_its_range_of_sdks(bench):
    run(bench, "op/mul/scalar", MINE, sdks=SDKS, socs=["SM8650", "SM8750"], bad=SDKS[1:3])
    (fault,) = faults(bench)
    assert (fault["cells"], fault["cases"], fault["socs"]) == (8, ["op/mul/scalar", "mine"], ["SM8650", "SM8750"])
    assert (fault["first_bad_sdk"], fault["first_good_sdk"], fault["new"]) == ("2.48.40", "2.51.0", False)
    assert (faults(bench, sdk="2.50"), faults(bench, sdk="latest"), faults(bench, new=True)) == ([fault], [], [])


def test_wrong_answers_come_before_errors_and_a_mended_fault_leaves_but_keeps_its_id(bench):
    bench.submit(cases=["op/add/scalar-alpha"])
    bench.work(compiled=bench.evidence.failed("lower"))
    run(bench, MINE)
    wrong, error = faults(bench)
    assert [(each["verdict"], each["new"]) for each in (wrong, error)] == [("mismatch", True), ("compile_error", False)]
    run(bench, MINE, bad=[], fresh=True)
    assert (faults(bench), bench.http.get(f"/faults/{wrong['id']}").status_code) == ([error], 404)
    run(bench, MINE, fresh=True)
    assert faults(bench)[0]["id"] == wrong["id"]


def test_job_is_triaged_once_for_each_fault_and_the_triage_stays_with_it(bench):
    job = run(bench, "op/mul/scalar", MINE, socs=["SM8650", "SM8750"])
    (triage,) = bench.post(f"/jobs/{job}/triage", {"brief": True})["items"]
    see_triages_through(bench)
    (fault,) = faults(bench, owner=" SDK ")
    assert (fault["triage"], faults(bench, owner="lowering")) == (triage["id"], [])

    again = run(bench, "op/mul/scalar", MINE, socs=["SM8650", "SM8750"], fresh=True)
    assert [each["id"] for each in bench.post(f"/jobs/{again}/triage")["items"]] == [triage["id"]]
    for result in bench.results(again):
        assert bench.get(f"/results/{result['id']}/fault")["triage"] == triage["id"]
        assert f"/ui/faults/{fault['id']}" in Visitor(bench, ADMIN_TOKEN).get(f"/ui/results/{result['id']}").text


def test_smallest_case_runs_by_its_faults_id(bench):
    run(bench, MINE)
    (fault,) = faults(bench)
    (result,) = bench.results(run(bench, f"fault/{fault['id']}", sdks=["2.47.0"]))
    assert (result["case"], bench.get(f"/results/{result['id']}/fault")["sdks"]) == ("fault/1", ["2.47.0", "2.51.0"])


@pytest.mark.parametrize(
    ("name", "words"),
    [("fault/7", "there is no fault '7'"), ("fault/٣", "there is no fault"), ("suite:faults", "no hunt has found")],
)
def test_job_of_no_fault_is_refused(bench, name, words):
    response = bench.http.post("/jobs", json={"cases": [name]})
    assert (response.status_code, words in response.text) == (422, True), response.text


def test_known_issue_of_a_cell_is_its_faults(bench):
    (result,) = bench.results(run(bench, MINE))
    issue = bench.post(f"/results/{result['id']}/known-issue", {"reason": "filed"})
    assert faults(bench)[0]["known_issue"]["id"] == issue["id"]


def test_owners_export_has_a_repro_for_each_of_its_faults_alone(bench):
    bench.post(f"/jobs/{run(bench, MINE)}/triage", {"brief": True})
    see_triages_through(bench)
    run(bench, "op/add/scalar-alpha", op="aten.add.Tensor")
    archive = zipfile.ZipFile(io.BytesIO(bench.http.get("/faults/reports.zip", params={"owner": "sdk"}).content))
    (script,) = (name for name in archive.namelist() if name.endswith("/repro.py"))
    assert f"{script.partition('/')[0]}/REPORT.md" in archive.read("README.md").decode()
    assert len(faults(bench)) == 2


def test_pages_list_the_faults_and_keep_a_cases_text_as_text(bench):
    admin = Visitor(bench, ADMIN_TOKEN)
    assert "No faults yet" in admin.get("/ui/faults").text
    job = run(bench, {"id": "mine", "source": "# <script>alert(1)</script>\n"})
    assert "/ui/faults/1" in admin.act(f"/ui/jobs/{job}/triage").text
    assert "&lt;script&gt;alert(1)" in admin.get("/ui/faults/1").text
    assert "/ui/faults/1" not in admin.get("/ui/faults", owner="quantizer").text
    assert (len(bench.get("/triages")["items"]), admin.get("/ui/faults", owner="me").status_code) == (1, 422)


def test_upgrade_report_names_the_faults_that_an_sdk_brings_and_mends(bench):
    run(bench, "op/mul/scalar", "op/mul/rank0", sdks=SDKS[2:], bad=["2.51.0"])
    run(bench, "op/add/scalar-alpha", op="aten.add.Tensor", sdks=SDKS[2:], bad=["2.50.40"])
    report = bench.http.get(
        "/compare/report", params={"format": "html", "base": "sdk:2.50.40", "candidate": "sdk:2.51.0"}
    )
    brought, _, mended = report.text.partition("Faults that it brings")[2].partition("Faults that it mends")
    assert (brought.count("<code>mul<"), "<code>add<" in brought, "<code>add<" in mended) == (1, False, True), (
        report.text
    )
