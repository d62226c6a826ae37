import ast
import io
import json
import sys
import zipfile

import pytest

from hexrig.recipe import Recipe
from hexrig.study import Study
from tests.evidence import SIGNAL
from tests.service.phone_rack import Rack

SOURCE = {"id": "mine", "source": "import torch\n"}
PORTABLE = {"varied": "kernels", "value": "portable", "outcome": "gone"}
REDUCED = {
    "id": "mine-reduced",
    "source": "# smaller\n",
    "nodes": [{"name": "a", "op": "aten.mul.Tensor"}],
    "original_ops": 9,
    "trials": 3,
    "keeps_encodings": True,
    "keeps_values": True,
    "is_minimal": True,
}


def failing_result(bench, **changes):
    job = bench.submit(**{"cases": [SOURCE], "sdks": ["2.47.0"]} | changes)
    bench.work(lambda target: -SIGNAL)
    return bench.results(job)[0]["id"]


def run_jobs(bench, output=lambda target: -SIGNAL, **facts):
    """Do all ordinary work, and give the study's lease."""
    study = None
    while lease := bench.claim(**facts):
        if lease.batch.kind == "study":
            study = lease
            continue
        if lease.batch.kind == "proof":
            bench.prove(lease)
            continue
        finish(bench, lease, output)
    return study


def finish(bench, lease, output):
    for target in lease.batch.targets:
        bench.report(lease, (target.cell, bench.evidence.compiled()))
        if target.emulate:
            bench.report(lease, (target.cell, bench.evidence.executed(output(target))))
    bench.release(lease)


def tell(bench, lease, **news):
    body = {"token": lease.token, "news": Study.model_validate(news).model_dump(mode="json")}
    return bench.http.post(f"/leases/{lease.id}/study", json=body).status_code


def outcomes(triage):
    return {(each["varied"], each["value"]): each["outcome"] for each in triage["experiments"]}


@pytest.mark.parametrize("check_fails", [True, False])
def test_triage_blames_the_sdk_and_offers_its_case_only_after_a_run_of_it(bench, check_fails):
    result = failing_result(bench)
    started = bench.post(f"/results/{result}/triage")
    assert bench.post(f"/results/{result}/triage", {"again": True})["id"] == started["id"]
    lease = run_jobs(bench, lambda target: -SIGNAL if target.sdk == "2.47.0" else SIGNAL)
    tell(bench, lease, portable=PORTABLE, location_note="None.", reduced=REDUCED)
    bench.release(lease)
    bench.pass_time(0)
    triage = bench.get(f"/results/{result}/triage")
    assert (triage["state"], triage["reduced"]) == ("checking", None)
    assert triage["conclusion"]["summary"] == "QNN SDK 2.47.0, fixed from 2.48.40."
    assert outcomes(triage)["soc", "SM8750"] == "same"
    assert outcomes(triage)["executor", ""] == "skipped"

    assert run_jobs(bench, lambda target: -SIGNAL if check_fails else SIGNAL) is None
    bench.pass_time(0)
    triage = bench.get("/triages")["items"][0]
    assert triage["state"] == "finished"
    assert (bool(triage["reduced"]), bool(triage["reduced_note"])) == (check_fails, not check_fails)
    assert bench.http.get(f"/triages/{triage['id']}/case.py").is_success == check_fails

    history = bench.get(f"/results/{result}/history")
    assert (history["first_good_sdk"], history["sdks"][1]["is_experiment"]) == ("2.48.40", True)
    assert bench.get("/history", case="mine")["items"] == [history]
    for each in filter(None, (each["result"] for each in triage["experiments"])):
        assert bench.http.get(f"/ui/results/{each}").status_code == 200

    def repro_has_the_conclusion():
        archive = zipfile.ZipFile(io.BytesIO(bench.http.get(f"/results/{result}/repro.zip").content))
        return "fixed from 2.48.40" in archive.read("REPORT.md").decode()

    second = bench.post(f"/results/{result}/triage", {"again": True})
    assert repro_has_the_conclusion()
    bench.post(f"/triages/{second['id']}/cancel")
    assert (bench.get(f"/results/{result}/triage"), repro_has_the_conclusion()) == (triage, True)
    assert [each["summary"] for each in triage["remedies"]] == ["SDK 2.48.40", "SDK 2.50.40", "SDK 2.51.0"]
    assert bench.post(f"/results/{result}/triage")["id"] == started["id"]
    assert bench.post(f"/results/{result}/triage", {"again": True})["id"] != started["id"]


def test_waiting_experiments_are_skipped_once_the_sdks_have_decided(bench):
    triage = bench.post(f"/results/{failing_result(bench)}/triage")["id"]
    while "waiting" in {
        each for (varied, _), each in outcomes(bench.get(f"/triages/{triage}")).items() if varied == "sdk"
    }:
        bench.pass_time(0)
        assert outcomes(bench.get(f"/triages/{triage}"))["soc", "SM8750"] == "waiting"
        lease = bench.claim()
        if lease.batch.kind == "proof":
            bench.prove(lease)
        elif lease.batch.kind != "study" and lease.batch.targets[0].sdk != "2.47.0":
            finish(bench, lease, lambda target: SIGNAL)
    bench.pass_time(0)
    found = bench.get(f"/triages/{triage}")
    assert (found["conclusion"]["culprit"], outcomes(found)["soc", "SM8750"]) == ("sdk", "skipped")
    assert not [job for job in bench.get("/jobs")["items"] if job["state"] in ("queued", "running")]


def test_triage_that_only_locates_runs_no_job_and_gives_way_to_a_whole_one(bench):
    result = failing_result(bench)
    started = bench.post(f"/results/{result}/triage", {"only_locate": True})
    lease = bench.claim()
    # These two are how a worker of any release knows what to leave out.
    assert (bool(lease.batch.known.portable), lease.batch.known.is_reduced, bench.claim()) == (True, True, None)
    tell(bench, lease, location_note="None.")
    bench.release(lease)
    bench.pass_time(0)
    found = bench.post(f"/results/{result}/triage", {"only_locate": True})
    assert (found["id"], found["state"], found["only_locate"]) == (started["id"], "finished", True)
    assert (found["conclusion"]["summary"], len(bench.get("/jobs")["items"])) == (
        "Undecided, as no experiment was run.",
        1,
    )
    whole = bench.post(f"/results/{result}/triage")
    assert (whole["id"] != started["id"], whole["only_locate"]) == (True, False)


def test_budget_counts_only_work_and_its_end_keeps_the_findings(bench):
    triage = bench.post(f"/results/{failing_result(bench)}/triage", {"budget_s": 10})["id"]
    bench.pass_time(100)
    lease = run_jobs(bench)
    tell(bench, lease, portable=PORTABLE, reduced=REDUCED | {"is_minimal": False})
    for seconds in (0, 0, 6):
        bench.pass_time(seconds)
    assert bench.get(f"/triages/{triage}")["state"] == "running"
    bench.pass_time(6)
    assert tell(bench, lease, location_note="Too late.") == 410
    run_jobs(bench)
    bench.pass_time(0)
    found = bench.get(f"/triages/{triage}")
    assert (found["state"], found["location_note"]) == ("finished", "Its budget of 10 s was spent.")
    assert (found["reduced"]["is_minimal"], outcomes(found)["kernels", "portable"]) == (False, "gone")


def test_lost_study_goes_on_from_its_findings_three_times_in_all(bench):
    triage = bench.post(f"/results/{failing_result(bench)}/triage")["id"]
    tell(bench, run_jobs(bench), portable=PORTABLE)
    for _ in range(2):
        bench.pass_time(60)
        assert bench.claim().batch.known.portable.outcome == "gone"
    bench.pass_time(60)
    assert bench.claim() is None
    found = bench.get(f"/triages/{triage}")
    assert (found["state"], found["reduced_note"]) == ("finished", "The lab failed: worker stopped answering")


def test_other_work_goes_first_and_cancelling_stops_only_the_triages_own(bench):
    triage = bench.post(f"/results/{failing_result(bench)}/triage")["id"]
    bystander = bench.post("/jobs", {"cases": ["op/mul/scalar"], "sdks": ["2.47.0"], "labels": {"triage": str(triage)}})
    while (lease := bench.claim()).batch.kind == "proof":
        bench.prove(lease)
    assert lease.batch.case.id == "op/mul/scalar"
    while (lease := bench.claim()).batch.case.id == "op/mul/scalar":
        pass
    assert lease.batch.kind == "study"
    assert "waiting" not in outcomes(bench.post(f"/triages/{triage}/cancel")).values()
    assert [job["id"] for job in bench.get("/jobs")["items"] if job["state"] in ("queued", "running")] == [
        bystander["id"]
    ]


def test_failure_on_one_phone_is_put_on_that_phone(bench):
    rack = Rack(bench, "A", "B")
    rack.submit()
    result = rack.run("A", rack.ran(-SIGNAL))
    rack.check("A")
    triage = bench.post(f"/results/{result}/triage")["id"]
    run_jobs(bench, lambda target: SIGNAL)
    rack.run("A", rack.ran(-SIGNAL))
    rack.check("A")
    rack.run("B")
    conclusion = bench.get(f"/triages/{triage}")["conclusion"]
    assert (conclusion["culprit"], conclusion["affected"]) == ("phone", ["A"])


def test_passing_result_has_no_triage_and_a_reader_starts_none(bench):
    job = bench.submit()
    bench.work()
    refusal = bench.http.post(f"/results/{bench.results(job)[0]['id']}/triage")
    assert (refusal.is_client_error, "is `pass`" in refusal.text) == (True, True)
    result = failing_result(bench)
    for scope, status in (("read", 403), ("worker", 403), ("submit", 202)):
        headers = {"Authorization": f"Bearer {bench.post('/tokens', {'name': scope, 'scopes': [scope]})['secret']}"}
        assert bench.http.post(f"/results/{result}/triage", headers=headers).status_code == status


def test_repro_holds_the_evidence_and_no_library_or_token(bench):
    rack = Rack(bench, "A")
    options = {"precision": "16a4w_block", "observer": "minmax", "float_ops": ["aten.add"], "disabled_passes": ["A"]}
    rack.submit(cases=[SOURCE | {"id": '`$(x)` \'""" <b>'}], precisions=None, recipes=[options])
    result = rack.run("A", rack.ran(-SIGNAL))
    rack.check("A")
    archive = zipfile.ZipFile(io.BytesIO(bench.http.get(f"/results/{result}/repro.zip").content))
    files = {name: archive.read(name) for name in archive.namelist()}
    assert files.keys() == {
        *("repro.py", "repro.json"),
        *("case.py", "REPORT.md", "versions.json", "phone.sh", "program.pte", "logs/compile.log"),
        *("inputs/input_0_0.raw", "inputs/input_list.txt", "inputs/manifest.json"),
        *("expected/output_0_0.raw", "observed/output_0_0.raw"),
    }
    assert not [name for name, data in files.items() if data in (b"library", b"a runner") or b"admin-secret" in data]
    assert b"export ANDROID_SERIAL=A\n" in files["phone.sh"]
    assert b"$(x)" not in files["phone.sh"] + files["repro.py"] + files["repro.json"]
    nodes = list(ast.walk(ast.parse(files["repro.py"])))
    imports = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imports |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    packages = {module.partition(".")[0] for module in imports} - sys.stdlib_module_names
    assert packages == {"executorch", "numpy", "torch", "torchao"}
    assert json.loads(files["repro.json"])["recipe"] == Recipe(**options).with_defaults()
    assert json.loads(files["repro.json"])["recipe"].keys() == Recipe.model_fields.keys()
