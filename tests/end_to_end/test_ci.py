"""The gate as CI uses it, against a running service: the examples, and each exit status."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.end_to_end.fixtures import TOKEN
from tests.servers.programs import program
from tests.waiting import PATIENCE_S

pytestmark = pytest.mark.real

CI = Path(__file__).parents[2] / "examples" / "ci"
WHERE = {"cases": ["report/where-two-scalars"], "precisions": ["8a8w"]}


def path_with(*programs):
    folders = [program(name).parent for name in programs]
    return os.pathsep.join(map(str, [Path(sys.executable).parent, os.environ["PATH"], *folders]))


def run(command, folder, **environment):
    environment = os.environ | environment
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=PATIENCE_S)


def test_examples_pass_actionlint_and_shellcheck(tmp_path):
    path = path_with("actionlint", "shellcheck")
    for command in (["actionlint", CI / "workflow.yml"], ["shellcheck", *CI.parent.glob("*/gate.sh")]):
        linted = run(command, tmp_path, PATH=path)
        assert (linted.returncode, linted.stdout) == (0, "")
    (tmp_path / "typo.yml").write_text((CI / "workflow.yml").read_text().replace("cancelled()", "canceled()"))
    assert run(["actionlint", "typo.yml"], tmp_path, PATH=path).returncode == 1


def test_workflow_records_main_and_gates_pull_requests_on_it(lab, tmp_path):
    steps = yaml.safe_load((CI / "workflow.yml").read_text())["jobs"]["gate"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("name") == "Run the gate"]
    shutil.copytree(CI, tmp_path / "ci")
    summary = tmp_path / "summary.md"

    def on(event, ref):
        github = {"EVENT_NAME": event, "REF": f"refs/{ref}", "REF_NAME": ref.partition("/")[2], "BASE_REF": "main"}
        github |= {"REPOSITORY": "example/models", "SHA": "0123abc", "STEP_SUMMARY": str(summary)}
        environment = {f"GITHUB_{name}": value for name, value in github.items()}
        service = {"HEXRIG_URL": lab.url, "HEXRIG_TOKEN": TOKEN, "PATH": path_with()}
        return run(["bash", "-e", "-c", script], tmp_path, **environment, **service)

    too_early = on("pull_request", "pull/1/merge")
    assert (too_early.returncode, "no result matches" in too_early.stderr) == (2, True)
    push = on("push", "heads/main")
    assert push.returncode == 0, push.stdout + push.stderr
    assert "1 under known issues" in summary.read_text()

    job = tmp_path / "ci/job.json"
    job.write_text(job.read_text().replace("2.47.0", "2.48.40"))
    upgrade = on("pull_request", "pull/1/merge")
    assert upgrade.returncode == 0, upgrade.stdout + upgrade.stderr
    assert "Known issues that now pass (1)" in summary.read_text()
    assert ElementTree.parse(tmp_path / "reports/hexrig.xml").getroot().attrib["tests"] == "2"


def test_curl_form_gives_each_exit_status(lab, tmp_path):
    def gate(**fields):
        (tmp_path / "job.json").write_text(json.dumps(WHERE | fields))
        service = {"HEXRIG_URL": lab.url, "HEXRIG_TOKEN": TOKEN, "PATH": path_with("curl", "jq")}
        return run([CI / "gate.sh", "job.json"], tmp_path, **service).returncode

    assert gate(sdks=["2.48.40"], baseline="sdk:2.47.0", fill_baseline=True) == 0
    assert gate(sdks=["2.47.0"], baseline="sdk:2.48.40") == 1
    assert "1 cell regressed" in (tmp_path / "hexrig.md").read_text()
    assert ElementTree.parse(tmp_path / "hexrig.xml").getroot().attrib["failures"] == "1"
    assert gate(baseline="label:branch=nowhere") == 2
    assert gate(sdks=["2.48.40"], baseline="sdk:2.47.0", run_on="device", unserved_timeout_s=0) == 3


def test_command_gives_each_exit_status_and_finds_its_jobs_again(lab, tmp_path):
    def submitted(*options, **fields):
        (tmp_path / "job.json").write_text(json.dumps(WHERE | {"socs": ["SM8550"]} | fields))
        return lab.hexrig("run", tmp_path / "job.json", "--label", "test=statuses", *options)

    job = submitted("--sdk", "2.47.0", "--baseline", "sdk:2.48.40", "--fill-baseline", "--no-wait").stdout.strip()
    waited = lab.hexrig("jobs", "wait", job, "--json", tmp_path / "out.json")
    assert (waited.returncode, "Failed: 1 new failure in 1 cell" in waited.stdout) == (1, True), waited.stderr
    (rerun,) = json.loads((tmp_path / "out.json").read_text())["reruns"]
    assert (rerun["verdict"], rerun["reused"]) == ("mismatch", False)

    assert submitted("--sdk", "2.48.40", "--baseline", f"job:{job}").returncode == 0
    no_phone = submitted("--sdk", "2.48.40", "--baseline", f"job:{job}", run_on="device", unserved_timeout_s=0)
    assert (no_phone.returncode, "No phone with SM8550" in no_phone.stdout) == (3, True)
    assert lab.hexrig("jobs", "rerun", job, "--failures", "--reuse").returncode == 1
    listed = json.loads(lab.hexrig("jobs", "list", "--label", "test=statuses", "--json", "-").stdout)["items"]
    assert [each["rerun_of"] for each in listed] == [job, None, None, None]
