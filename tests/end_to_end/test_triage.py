"""Triage and repro with the real compiler and emulator."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from hexrig.findings import TriageRequest
from hexrig.runtime.settings import load_settings
from hexrig.toolchain import HOST_LIBRARIES
from hexrig_workers.toolchains.sdks import fetch_sdk
from tests.end_to_end.fixtures import case
from tests.waiting import PATIENCE_S, wait_for

pytestmark = pytest.mark.real

# Whatever is installed here, a script can't import hexrig. Several share one start of ExecuTorch.
WITHOUT_HEXRIG = """
import os, runpy, sys
sys.modules.update(dict.fromkeys(["hexrig", "hexrig_pipeline", "hexrig_service", "hexrig_catalogue"]))
import executorch.backends.qualcomm.utils.utils
folders, sys.argv[1:] = sys.argv[1:], []
for folder in folders:
    if os.fork() == 0:
        os.chdir(folder)
        sys.path.insert(0, folder)
        if os.path.isdir("hexrig_pipeline"):
            del sys.modules["hexrig_pipeline"]
        log = os.open("run.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1), os.dup2(log, 2)
        runpy.run_path("repro.py", run_name="__main__")
        sys.exit()
    print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
EXPORT = """
import numpy, torch

class Net(torch.nn.Module):
    def forward(self, x, *, gain):
        return torch.nn.functional.interpolate(x, (10, 13)) * gain

torch.manual_seed(0)
x = torch.randn(2, 1, 2, 5, 7)
torch.export.save(torch.export.export(Net(), (x[0].clone(),), {"gain": 2}), "net.pt2")
for name in ("net", "ready"):
    numpy.savez(f"{name}.inputs.npz", x)
numpy.savez("ready.outputs.npz", torch.stack([Net()(each, gain=2) for each in x]))
"""
HOOKS = """
def quantizer(standard):
    from executorch.backends.qualcomm.quantizer.quantizer import QuantDtype
    standard.set_default_quant_config(QuantDtype.use_16a16w)
    return standard

def lowering_options():
    return {"skip_node_op_set": {"aten.tanh.default"}}
"""


def studied(lab, result):
    """Its triage, without the time of the experiments and the remedies."""
    triage = lab.client.start_triage(result.id, TriageRequest(remedies=False))
    for job in {each.job for each in triage.experiments if each.job}:
        lab.client.cancel(job)
    wait_for(lambda: lab.client.triage(triage.id).state.has_ended, "the triage")
    return lab.client.triage(triage.id)


def with_sdk(sdk):
    root = fetch_sdk(sdk, load_settings().cache)
    return os.environ | {"QNN_SDK_ROOT": str(root), "LD_LIBRARY_PATH": str(root / HOST_LIBRARIES)}


def run_scripts(sdk, *folders):
    """The exit status and output of each."""
    command = [sys.executable, "-c", WITHOUT_HEXRIG, *folders]
    output = subprocess.check_output(command, env=with_sdk(sdk), text=True, timeout=PATIENCE_S)
    statuses = map(int, re.findall(r"^status (\S+)", output, re.MULTILINE))
    return [(status, (folder / "run.log").read_text()) for status, folder in zip(statuses, folders, strict=True)]


def unpacked_repro(lab, result_id, parent):
    zipfile.ZipFile(io.BytesIO(lab.client.repro(result_id))).extractall(folder := parent / str(result_id))
    return folder


def test_wrong_constant_is_traced_to_it_and_the_concatenation_not_the_convolution(lab):
    triage = studied(lab, lab.run("report/conv-full-cat")[0])
    nodes = {node.name: node for node in triage.location.nodes}
    assert triage.location.suspects == ("full", "cat")
    assert nodes["conv2d"].own_sqnr_db > 35
    assert "torch.cat(" in nodes["cat"].source.code
    assert triage.experiments[0].outcome == "gone"
    assert {"full", "cat"} <= {node.name for node in triage.reduced.nodes}
    whole, part = (lab.client.attempts(each)[0].observation for each in (triage.result, triage.reduced.result))
    assert part.outputs[0].quantization == whole.outputs[0].quantization
    assert part.program_outputs[0].nbytes < whole.program_outputs[0].nbytes


def test_fault_in_a_later_partition_is_found_behind_a_folded_batch_norm(lab):
    init = "self.conv = torch.nn.Conv2d(2, 2, 1); self.norm = torch.nn.BatchNorm2d(2); self.norm.running_mean += 1"
    forward = "x = torch.fmod(self.norm(self.conv(x)) * 2, 64) * 3\nreturn torch.nn.functional.interpolate(x, (10, 13))"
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
    [(broken, log)], [(fixed, fixed_log)] = (run_scripts(sdk, tmp_path / "repro") for sdk in ("2.47.0", "2.48.40"))
    assert (broken, "FAULT: output 0" in log) == (1, True), log
    assert fixed == 0, fixed_log


def test_error_is_reduced_to_the_ops_that_give_its_signature(lab):
    (result,) = lab.run(
        case("no-index", "return torch.max(x.relu() * 2, 0).values + 1", "(torch.randn(9),)"), precisions=["fp16"]
    )
    triage = studied(lab, result)
    assert (result.verdict, triage.location) == ("compile_error", None)
    assert [node.op for node in triage.reduced.nodes] == ["aten.max.dim"]


def test_script_shows_the_fault_of_each_kind_of_case(lab, tmp_path):
    def run_file(name):
        done = lab.hexrig("run", tmp_path / name, "--sdk=2.51.0", "--precision=fp16", "--json=-")
        return json.loads(done.stdout)["results"][0]["id"]

    subprocess.run([sys.executable, "-c", EXPORT], cwd=tmp_path, check=True)
    exported = unpacked_repro(lab, run_file("net.pt2"), tmp_path)
    shutil.copy(exported / "program.pte", tmp_path / "ready.pte")
    ready = unpacked_repro(lab, run_file("ready.pte"), tmp_path)
    weight = {"shape": [4, 8], "range": [-1, 1], "constant": True}
    healthy = {"id": "healthy", "op": "aten.linear.default", "args": [{"shape": [2, 8]}, weight]}
    on_cpu = {"id": "on-cpu", "op": "aten.mean.default", "args": [{"shape": [8]}]}
    op_cases = [unpacked_repro(lab, result.id, tmp_path) for result in lab.run(healthy, on_cpu)]

    runs = run_scripts("2.51.0", exported, ready, *op_cases)
    words = ("output 0 of sample 1 is", "output 0 of sample 1 is", "OK", "is left on the CPU")
    assert [(status, word in log) for (status, log), word in zip(runs, words, strict=True)] == [
        (status, True) for status in (1, 1, 0, 1)
    ], runs
    # The op case, as a case file, has the same tensors.
    (again,) = lab.run({"id": "as-a-file", "source": (op_cases[0] / "case.py").read_text()})
    (reference,) = lab.attempts(again)[0].observation.samples[0].references
    assert (
        lab.client.artifact(again.id, reference.quantized_value.data.digest)
        == (op_cases[0] / "expected/output_0_0.raw").read_bytes()
    )


def test_script_follows_the_recipe_and_the_case_file(lab, tmp_path):
    # With a bias, a layer in blocks gives other numbers from one process to the next.
    layers = "self.conv, self.linear = torch.nn.Conv2d(64, 32, 1, bias=False), torch.nn.Linear(128, 32, bias=False)"
    network = case("layers", "return self.linear(self.conv(x).flatten(1))", "(torch.randn(1, 64, 2, 2),)", layers)
    recipes = [
        {"precision": "16a4w_block", "block_size": 32},
        {"precision": "8a8w", "per_channel_conv": False, "observer": "minmax", "dlbc": True},
        {"precision": "fp16", "linear_to_conv2d": True},
    ]
    state = "self.register_buffer('total', torch.full((4, 16), 2.0))"
    cases = [
        case("argument", "return x * k, x > 0.5", "(torch.randn(8), 3)", arguments="x, k"),
        case("stateful", "self.total.add_(x)\nreturn self.total * 2", "[(torch.rand(4, 16),)] * 3", state),
        case("hooks", "return (x * 2).tanh() + x", after=HOOKS),
    ]
    results = [*lab.run(network, precisions=None, recipes=recipes, socs=["SM8750"]), *lab.run(*cases)]
    folders = [unpacked_repro(lab, result.id, tmp_path) for result in results]

    endings = [(status, log.splitlines()[-1]) for status, log in run_scripts("2.51.0", *folders)]
    on_cpu = [(1, f"FAULT: {op} is left on the CPU") for op in ("aten.add.Tensor", "aten.tanh.default")]
    assert [result.verdict for result in results] == ["pass"] * 4 + ["fallback"] * 2
    assert endings == [(0, "OK")] * 4 + on_cpu
    # Two compiles of one graph differ in a few bytes.
    rebuilt, original = ([(each / name).stat().st_size for each in folders] for name in ("rebuilt.pte", "program.pte"))
    assert rebuilt == original


def test_script_judges_a_folder_of_outputs_in_the_place_of_the_emulators(lab, tmp_path):
    (result,) = lab.run(case("two-samples", "return x.relu() + 1", "[(torch.randn(16),), (torch.randn(16),)]"))
    folder = unpacked_repro(lab, result.id, tmp_path)
    (folder / "observed/output_1_0.raw").write_bytes(bytes(64))
    command = [sys.executable, folder / "repro.py", folder / "observed"]
    done = subprocess.run(command, env=with_sdk("2.51.0"), capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "FAULT: output 0 of sample 1 is 0.0 dB from PyTorch")
