"""The user's own models, and the catalogue's other kinds of case, through the real compiler."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.end_to_end.fixtures import case

pytestmark = pytest.mark.real

EXPORT = """
import numpy, torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 6)

    def forward(self, x, *, shift):
        return self.linear(x).relu() + shift

torch.manual_seed(0)
net, x, shift = Net().eval(), torch.randn(3, 4, 8), torch.randn(3, 6)
torch.export.save(torch.export.export(net, (x[0].clone(),), {"shift": shift[0].clone()}), "net.pt2")
numpy.savez("net.inputs.npz", shift=shift, x=x.double())
numpy.savez("net.calibration.npz", x * 1.1, shift * 1.1)
numpy.savez("ready.inputs.npz", x, shift)
numpy.savez("ready.outputs.npz", net(x, shift=shift[:, None]).detach())
"""
SIXTEEN_BITS = """
from executorch.backends.qualcomm.quantizer.quantizer import QuantDtype

def quantizer(standard):
    standard.set_default_quant_config(QuantDtype.use_16a16w)
    return standard
"""
SKIP_TANH = """
def lowering_options():
    return {"skip_node_op_set": {"aten.tanh.default"}}
"""
DYNAMIC = """
def dynamic_shapes():
    return {"x": {0: torch.export.Dim("rows", max=4)}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    subprocess.run([sys.executable, "-c", EXPORT], cwd=folder, check=True)
    return folder


def run(lab, *arguments):
    done = lab.hexrig("run", *arguments, "--sdk", "2.51.0", "--json", "-")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)["results"]


@pytest.fixture(scope="module")
def exported(lab, folder):
    return {result["precision"]: result for result in run(lab, folder / "net.pt2", "--option", "observer=minmax")}


def test_an_exported_model_runs_on_each_sample_of_its_arrays(lab, exported):
    assert [result["verdict"] for result in exported.values()] == ["pass", "pass"]
    assert len(lab.client.attempts(exported["8a8w"]["id"])[-1].observation.outputs) == 3


def test_arrays_that_do_not_fit_make_the_case_invalid(lab, folder):
    x, shift = np.ones((4, 8)), np.ones(6)
    faults = {
        "the model has 2, but the archive holds 1": {"x": x},
        "must be named ['x', 'shift']": {"x": x, "bias": shift},
        "x has the shape [8, 4], but the model's is [4, 8]": {"x": x.T, "shift": shift},
        "x is int64, but the model's is float32": {"x": x.astype(np.int64), "shift": shift},
        "equally many samples": {"x": np.stack([x, x]), "shift": shift},
        "can't be read": {"x": np.array([None]), "shift": shift},
    }
    for number, arrays in enumerate(faults.values()):
        np.savez(folder / f"{number}.npz", **arrays)
    cases = [{"id": message, "pt2": "net.pt2", "inputs": f"{number}.npz"} for number, message in enumerate(faults)]
    (folder / "faults.json").write_text(json.dumps(cases))
    results = run(lab, folder / "faults.json", "--precision", "fp16")
    assert len(results) == len(faults)
    assert [r["summary"] for r in results if r["verdict"] != "invalid" or r["case"] not in r["summary"]] == []


def test_a_ready_program_is_judged_by_its_outputs_on_its_own_target_only(lab, folder, exported):
    result_id = exported["fp16"]["id"]
    program = lab.client.attempts(result_id)[0].observation.program
    (folder / "ready.pte").write_bytes(lab.client.artifact(result_id, program.digest))
    np.savez(folder / "other.npz", -np.load(folder / "ready.outputs.npz")["arr_0"])
    (folder / "ready.yaml").write_text("- ready.pte\n- {id: other, pte: ready.pte, outputs: other.npz}\n")
    results = run(lab, folder / "ready.yaml", "--soc", "SM8650,SM8550")
    verdicts = {(r["case"], r["precision"], r["soc"]): r["verdict"] for r in results if r["verdict"] != "invalid"}
    assert verdicts == {("ready", "fp16", "SM8650"): "pass", ("other", "fp16", "SM8650"): "mismatch"}
    assert any("compiled for SM8650, not SM8550" in result["summary"] for result in results)


def test_a_case_file_brings_its_quantizer_its_options_and_its_dynamic_shapes(lab):
    forward = "return (x * 2).tanh() + x"
    additions = {
        "standard": "",
        "quantizer": SIXTEEN_BITS,
        "options": SKIP_TANH,
        "dynamic": DYNAMIC,
        "no-quantizer": "def quantizer(standard): pass",
        "typo": SKIP_TANH.replace("op_set", "ops"),
    }
    found = {r.case: r for r in lab.run(*(case(name, forward, after=text) for name, text in additions.items()))}
    assert found["quantizer"].accuracy.sqnr_float_db > found["standard"].accuracy.sqnr_float_db + 20
    assert {found[name].path for name in ("quantizer", "options")} == {"fast"}
    assert (found["options"].verdict, found["options"].delegation.cpu_ops) == ("fallback", ("aten.tanh.default",))
    graph = lab.attempts(found["dynamic"])[0].observation.exported_graph
    assert json.loads(lab.client.artifact(found["dynamic"].id, graph.digest))["nodes"][0]["shape"] is None
    assert found["dynamic"].verdict.is_conclusive
    assert (found["no-quantizer"].verdict, found["typo"].verdict) == ("invalid", "invalid")
    assert "gives skip_node_ops" in found["typo"].summary


def test_a_task_gets_its_figure_and_an_upstream_test_its_verdict(lab):
    classifier = case("classifier", "return x * 3", after='expect = {"task": "classification"}')
    found = {r.case: r for r in lab.run(classifier, "upstream/add/f32-alpha", precisions=["fp16"])}
    assert found["classifier"].accuracy.task == {"top1_agreement": 1, "top5_agreement": 1}
    assert found["upstream/add/f32-alpha"].verdict == "pass"


def test_an_op_cases_weights_fold_like_a_layers(lab):
    (result,) = lab.run("fusion/conv/batch_norm")
    assert (result.verdict, [(each.pattern, each.fused) for each in result.fusions]) == (
        "pass",
        [("conv+batch_norm", True)],
    )


def test_coverage_counts_what_the_lowered_graph_holds_and_not_what_the_case_names(lab):
    done = lab.hexrig("cases", "coverage", "op/silu/rank2", "--sdk", "2.51.0", "--json", "-")
    coverage = json.loads(done.stdout)
    assert {op for op in coverage["covered"] if op.startswith("aten.")} == {"aten.mul.Tensor", "aten.sigmoid.default"}
    assert "quantized_decomposed.quantize_per_tensor.default" in coverage["covered"]
    assert "aten.convolution.default" in coverage["missing"]


def test_the_support_table_is_made_from_a_runs_file(lab, tmp_path):
    lab.hexrig("run", "op/mean/dim-none", "op/mean/no-dim", "--sdk", "2.51.0", "--json", tmp_path / "results.json")
    lines = lab.hexrig("cases", "support", tmp_path / "results.json").stdout.splitlines()
    assert lines[0] == "| SM8650, SDK 2.51.0, build 1.6.0, run on emulator | 8a8w | fp16 |"
    assert lines[-1] == "| op/mean | 1 pass, 1 fallback | 1 pass, 1 fallback |"
