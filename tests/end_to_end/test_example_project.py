"""The example project's CI gate, run from another folder against a service, as its CI would."""

import json
import shutil
from pathlib import Path

import pytest

from tests.end_to_end.fixtures import TOKEN
from tests.end_to_end.test_ci import path_with, run

pytestmark = pytest.mark.real

PROJECT = Path(__file__).parents[2] / "examples" / "shapes"


def test_change_that_harms_the_metric_fails_the_gate_and_a_harmless_one_passes(lab, tmp_path):
    checkout, elsewhere = shutil.copytree(PROJECT, tmp_path / "checkout"), tmp_path / "elsewhere"
    elsewhere.mkdir()
    model = checkout / "shapenet/model.py"
    on_main = model.read_text()

    def gate(role, old="", new=""):
        assert old in on_main
        model.write_text(on_main.replace(old, new))
        command = [checkout / "gate.sh", role, "--json", "out.json", "--markdown", "out.md"]
        done = run(command, elsewhere, HEXRIG_URL=lab.url, HEXRIG_TOKEN=TOKEN, PATH=path_with())
        assert done.returncode in (0, 1), done.stdout + done.stderr
        (result,) = json.loads((elsewhere / "out.json").read_text())["results"]
        return done, result

    recorded, main = gate("record")
    assert (recorded.returncode, main["verdict"]) == (0, "pass"), recorded.stdout
    top1 = main["accuracy"]["metrics"]["top1"]["program"]
    assert top1 > 0.95

    harmless, changed = gate("check", "(picture - MEAN) / SPREAD", "picture * (1 / SPREAD) - MEAN / SPREAD")
    assert harmless.returncode == 0, harmless.stdout
    assert changed["content_digest"] != main["content_digest"]
    assert "Uploaded 2 of" in harmless.stderr

    harmful, harmed = gate("check", "MEAN, SPREAD = 0.2,", "MEAN, SPREAD = 0.4,")
    fallen = harmed["accuracy"]["metrics"]["top1"]["program"]
    # It is within the case's own limits, so only the baseline shows the harm.
    assert (harmful.returncode, harmed["verdict"]) == (1, "pass"), harmful.stdout
    assert f"top1 went from {top1:g} to {fallen:g}" in (elsewhere / "out.md").read_text()
