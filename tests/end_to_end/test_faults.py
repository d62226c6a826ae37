"""Owners, the register and hunts, with the real compiler, emulator and ONNX Runtime."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.injected_faults import Injection, is_found
from benchmarks.running import running
from hexrig.runtime.settings import load_settings
from hexrig.toolchain import HOST_LIBRARIES, Build
from hexrig_workers.toolchains.onnx_runtime import onnx_packages
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.end_to_end.test_triage import run_scripts, unpacked_repro

pytestmark = pytest.mark.real


def onnx_script_status(folder, scratch):
    """With the two packages that its report names."""
    cache = load_settings().cache
    packages = onnx_packages(Build(name="any", kind="release", source="1.6.0"), sys.executable, cache, print)
    (scratch / "onnxruntime_qnn").symlink_to((fetch_sdk("2.51.0", cache) / HOST_LIBRARIES).resolve())
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [packages, scratch]))}
    done = subprocess.run(
        [sys.executable, folder / "onnx/repro.py"], env=environment, capture_output=True, text=True, check=False
    )
    return done.returncode, done.stderr


def test_faults_of_a_job_get_their_owners_and_the_sdks_shows_without_executorch(lab, tmp_path):
    owners = {
        "op/cumsum/dim-middle": "sdk",
        "op/to/int32-to-quantized": "lowering",
        "op/conv_transpose2d/depthwise": "sdk",
    }
    results = lab.results(job := lab.submit(*owners))
    done = lab.hexrig("faults", "triage", job, "--json=-")
    found = {fault["id"]: fault for fault in json.loads(done.stdout)["faults"]}
    faults = {result.case: found[lab.client.fault_of(result.id).id] for result in results}
    assert {case: fault["owner"] for case, fault in faults.items()} == owners
    cumsum = faults["op/cumsum/dim-middle"]
    assert "No Snapdragon has shown it" in cumsum["owner_summary"]
    assert "aten.cumsum" in lab.hexrig("faults", "show", cumsum["id"]).stdout
    assert "op/to/int32-to-quantized" in lab.hexrig("faults", "--owner=lowering", "--markdown=-").stdout
    assert [result.verdict for result in lab.run(f"fault/{cumsum['id']}")] == ["mismatch"]

    assert lab.hexrig("faults", "export", "sdk", "-o", tmp_path / "out").returncode == 0
    assert not list(tmp_path.glob("out/*-to"))
    status, log = onnx_script_status(tmp_path / f"out/fault-{cumsum['id']}-cumsum", tmp_path)
    assert (status, "FAULT: output 0 is" in log) == (1, True), log


def test_second_front_end_takes_16_bit_encodings(lab, tmp_path):
    (result,) = lab.run("op/upsample_nearest2d/odd-rank4", precisions=["16a8w"])
    done = lab.hexrig("triage", result.id, "--brief", "--case", tmp_path / "reduced.py")
    assert "under ONNX Runtime the same SDK is right" in " ".join(done.stdout.split()), done.stdout


def test_hunt_finds_a_fault_in_a_patched_builder_and_its_script_passes_on_the_release(tmp_path):
    swapped = Injection(
        "it takes the cosine", "sin", "builders/op_sin.py", "OpElementWiseSin.op_name", '"ElementWiseCos"'
    )
    with running() as service:
        assert is_found(service, swapped, tmp_path)
        (hunt,) = service.client.hunts()
        fault = next(each for each in hunt.faults if "aten.sin.default" in each.ops)
        assert "The builds differ in how they treat sin." in hunt.notes
        assert (fault.verdict, fault.owner, fault.new) == ("mismatch", "lowering", True)
        folder = unpacked_repro(service, fault.result, tmp_path)
    [(status, log)] = run_scripts("2.51.0", folder)
    assert status == 0, log
