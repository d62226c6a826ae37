"""Triage and repro with the real compiler and emulator."""

import json
import os
import subprocess
import sys

import pytest

from hexrig.settings import load_settings
from hexrig.toolchain import HOST_LIBRARIES
from hexrig_workers.sdks import fetch_sdk
from tests.end_to_end.fixtures import PATIENCE_S, case, wait_for

pytestmark = pytest.mark.real

# Whatever is installed here, the script can't import hexrig.
WITHOUT_HEXRIG = """
import runpy, sys
sys.modules.update(dict.fromkeys(["hexrig", "hexrig_pipeline", "hexrig_service", "hexrig_catalogue"]))
sys.argv[1:] = []
runpy.run_path("repro.py", run_name="__main__")
"""


def studied(lab, result):
    """Its triage, without the time of the experiments."""
    triage = lab.client.start_triage(result.id)
    for job in {each.job for each in triage.experiments if each.job}:
        lab.client.cancel(job)
    wait_for(lambda: lab.client.triage(triage.id).state.has_ended, "the triage")
    return lab.client.triage(triage.id)


def run_script(folder, sdk):
    root = fetch_sdk(sdk, load_settings().cache)
    environment = os.environ | {"QNN_SDK_ROOT": str(root), "LD_LIBRARY_PATH": str(root / HOST_LIBRARIES)}
    command = [sys.executable, "-c", WITHOUT_HEXRIG]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=PATIENCE_S, check=False
    )


def test_wrong_constant_is_traced_to_it_and_the_concatenation_not_the_convolution(lab):
    triage = studied(lab, lab.run("report/conv-full-cat")[0])
    nodes = {node.name: node for node in triage.location.nodes}
    assert triage.location.suspects == ("full", "cat")
    assert nodes["conv2d"].own_sqnr_db > 35
    assert "torch.cat(" in nodes["cat"].source.code
    assert triage.experiments[0].outcome == "gone"
    assert {"full", "cat"} <= {node.name for node in triage.reduced.nodes}
    assert triage.reduced.keeps_encodings


def test_fault_in_a_later_partition_is_found_behind_a_folded_batch_norm(lab):
    init = "self.conv = torch.nn.Conv2d(2, 2, 1); self.norm = torch.nn.BatchNorm2d(2); self.norm.running_mean += 1"
    forward = "x = torch.fmod(self.norm(self.conv(x)), 64) * 3\nreturn torch.nn.functional.interpolate(x, (10, 13)) * 3"
    (result,) = lab.run(case("two-parts", forward, "(torch.randn(1, 2, 5, 7),)", init), precisions=["fp16"])
    assert result.delegation.partitions == 2
    triage = studied(lab, result)
    assert [(node.name, node.partition) for node in triage.location.nodes if node.is_bad] == [("upsample_nearest2d", 1)]
    assert [node.name for node in triage.reduced.nodes] == ["upsample_nearest2d"]


def test_old_sdks_fault_is_put_on_it_and_its_script_passes_with_the_fix(lab, tmp_path):
    (result,) = lab.run("report/where-two-scalars", sdks=["2.47.0"])
    files = {name: tmp_path / f"found.{name}" for name in ("json", "plot", "case")}
    done = lab.hexrig("triage", result.id, *(f"--{name}={path}" for name, path in files.items()))
    assert (done.returncode, "QNN SDK 2.47.0, fixed from 2.48.40." in done.stdout) == (0, True), done.stderr
    assert json.loads(files["json"].read_text())["conclusion"]["fixed_from"] == "2.48.40"
    assert "aten.where" in files["case"].read_text()
    assert "first bad: where" in files["plot"].read_text()

    assert lab.hexrig("repro", result.id, "-o", tmp_path / "repro").returncode == 0
    broken, fixed = (run_script(tmp_path / "repro", sdk) for sdk in ("2.47.0", "2.48.40"))
    assert (broken.returncode, "FAULT: output 0" in broken.stderr) == (1, True), broken.stderr
    assert fixed.returncode == 0, fixed.stderr
