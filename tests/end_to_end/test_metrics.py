"""A case's own metric, and the forms in which a module takes and gives its tensors."""

import json

import numpy as np
import pytest
import torch

from hexrig.errors import InputError
from tests.end_to_end.fixtures import case, running_lab
from tests.end_to_end.test_triage import run_scripts, unpacked_repro

pytestmark = pytest.mark.real

# The classes are the first four features, and the labels of the last two rows of each sample are wrong.
CLASSIFIER = {
    "forward": "return {'logits': self.pick(x), 'note': 'unused'}",
    "init": "self.pick = torch.nn.Linear(16, 4, bias=False); self.pick.weight.data = torch.eye(4, 16)",
    "inputs": "((torch.eye(4, 16)[CLASSES] + 0.01 * torch.randn(8, 16),) for _ in range(3))",
    "before": "from hexrig_pipeline.metrics import top_k_accuracy\nCLASSES = [0, 1, 2, 3, 0, 1, 2, 3]",
}
METRIC = """
def labels():
    return torch.tensor([CLASSES[:6] + [0, 0]] * 3)

def metric(outputs, labels):
    assert [output["note"] for output in outputs] == ["unused"] * 3
    return {"top1": top_k_accuracy([output["logits"] for output in outputs], labels)}
"""
HOOKS = """
from executorch.backends.qualcomm.quantizer.quantizer import QuantDtype
from scale import FACTOR

files = ["scale.py"]
expect = {"metrics": {"sum": {"max": 15}}}

def metric(outputs, labels):
    return {"sum": FACTOR * sum(each.sum() for each in outputs)}

def quantizer(standard):
    standard.set_default_quant_config(QuantDtype.use_16a8w)
    return standard
"""


def classifier(name, expect):
    return case(name, **CLASSIFIER, after=f"{METRIC}\nexpect = {expect!r}")


def test_metric_is_taken_of_the_module_the_quantized_graph_and_the_program(lab, tmp_path):
    cases = [classifier(name, {"metrics": {key: {"min": least}}}) for name, key, least in (
        ("good", "top1", 0.75), ("poor", "top1", 0.8), ("typo", "top_1", 0.8)
    )]  # fmt: skip
    found = {(each.case, each.precision): each for each in lab.run(*cases[:1], precisions=["8a8w", "fp16"])}
    poor, typo = sorted(lab.run(*cases[1:]), key=lambda each: each.case)

    good, half = found["good", "8a8w"], found["good", "fp16"]
    assert (good.verdict, half.verdict) == ("pass", "pass"), good.summary
    assert good.accuracy.model_dump()["metrics"] == {"top1": {"float": 0.75, "quantized": 0.75, "program": 0.75}}
    assert half.accuracy.model_dump()["metrics"] == {"top1": {"float": 0.75, "quantized": None, "program": 0.75}}
    assert [attempt.step for attempt in lab.attempts(good)] == ["compile", "execute"]
    assert (poor.verdict, poor.failed_checks) == ("mismatch", ("metric",))
    assert "top1 is 0.75, under 0.8; the float module itself gives 0.75" in poor.summary
    (well, _), (faulty, log) = run_scripts("2.51.0", *(unpacked_repro(lab, each.id, tmp_path) for each in (good, poor)))
    assert (well, faulty, "FAULT: top1 is 0.75" in log) == (0, 1, True), log
    assert typo.verdict == "invalid"
    assert "top1" in typo.summary


def test_program_that_is_run_by_itself_gets_a_score_step(lab):
    scored = classifier("scored", {"metrics": {"top1": {"max_drop": 0}}})
    scored["source"] += "\nSALT = 'not reused from another test'\n"
    (compiled,) = lab.run(scored, run_on="none")
    (result,) = lab.run(scored)

    assert (compiled.verdict, result.verdict) == ("compiled", "pass"), result.summary
    assert [(each.step, each.outcome) for each in lab.attempts(result)] == [
        ("compile", "reused"),
        ("execute", "observed"),
        ("score", "observed"),
    ]
    assert result.accuracy.metrics["top1"].program == 0.75


@pytest.mark.parametrize(
    ("hooks", "reason"),
    [
        ("def labels(): return [1, 2]\ndef metric(outputs, labels): return {'a': 1}", "gives 2 for 1"),
        ("def metric(outputs, labels): return {'a': outputs[0]}", "one number for a, not Tensor[4, 16]"),
        ("def metric(outputs, labels): return {'a': float('nan')}", "no finite number for a"),
        ("expect = {'metrics': {'top1': {'min': 1}}}", "defines no metric(outputs, labels)"),
    ],
)
def test_faulty_metric_makes_the_case_invalid(lab, hooks, reason):
    (result,) = lab.run(case("faulty-metric", "return x + x", after=hooks), precisions=["fp16"])

    assert result.verdict == "invalid"
    assert reason in result.summary


def test_exported_model_has_its_metric_and_quantizer_in_the_file_beside_it(lab, tmp_path):
    rows = np.eye(4, dtype=np.float32)[None].repeat(2, axis=0)
    torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.zeros(4, 4),)), tmp_path / "relu.pt2")
    np.savez(tmp_path / "relu.inputs.npz", rows)
    (tmp_path / "scale.py").write_text("FACTOR = 2")
    (tmp_path / "relu.py").write_text(HOOKS)

    done = lab.hexrig("run", tmp_path / "relu.pt2", "--precision", "8a8w", "--json", "-")

    (result,) = json.loads(done.stdout)["results"]
    assert (done.returncode, result["failed_checks"]) == (1, ["metric"]), done.stderr
    assert result["accuracy"]["metrics"]["sum"] == pytest.approx({"float": 16, "quantized": 16, "program": 16}, abs=0.1)
    assert lab.client.attempts(result["id"])[0].observation.outputs[0].quantization.quant_max == 65535


def test_inputs_and_outputs_may_be_keywords_dicts_and_dataclasses(lab, tmp_path):
    pair = "from dataclasses import dataclass\n@dataclass\nclass Pair:\n    left: object\n    right: object = None"
    a, b = "torch.randn(4, 16)", "torch.rand(4, 16) + 5"
    cases = [
        case("keywords", "return x - y", f"[dict(x={a}, y={b}), dict(y={b}, x={a})]", arguments="*, x, y"),
        case("both", "return x - y", f"(({a},), dict(y={b}))", arguments="x, y=None"),
        case("dict", "return batch['x'] - batch['y']", f"dict(x={a}, y={b})", arguments="batch"),
        case(
            "dataclass",
            "return Out(x.left - x.right)",
            f"Pair({a}, {b})",
            before=f"{pair}\n@dataclass\nclass Out:\n    difference: object\n    rest: object = None",
            after="def metric(outputs, labels): return {'most': outputs[0].difference.max()}",
        ),
    ]
    results = {each.case: each for each in lab.run(*cases, precisions=["fp16"])}

    assert {name: each.verdict for name, each in results.items()} == dict.fromkeys(results, "pass")
    assert [name for name, each in results.items() if each.adjustments] == ["dataclass"]
    assert results["dataclass"].accuracy.outputs[0].name == "output.difference"
    assert results["dataclass"].accuracy.metrics["most"].program < 0
    scripts = run_scripts("2.51.0", *(unpacked_repro(lab, each.id, tmp_path) for each in results.values()))
    assert [status for status, _ in scripts] == [0] * len(cases), scripts


def test_samples_that_do_not_fit_in_memory_together_stream_through(lab):
    """1,000 samples of 1 MB each, where the cell may take 900 MB with torch. The last four elements hold the label."""
    many = case(
        "many",
        "return x[:, -4:] + x[:, -4:]",
        "((torch.nn.functional.pad(torch.eye(4)[n % 4, None], (2**18, 0), value=n / 9999),) for n in range(1000))",
        after="from hexrig_pipeline.metrics import top_k_accuracy\n"
        "def labels(): return (n % 4 for n in range(1000))\n"
        "def metric(outputs, labels): return {'top1': top_k_accuracy(outputs, labels)}",
    )
    (result,) = lab.run(many, precisions=["fp16"], memory_mb=900)

    assert result.verdict == "pass", result.summary
    assert result.accuracy.metrics["top1"].program == 1


def test_large_case_is_compiled_in_one_lease_and_leaves_its_runs_to_others(tmp_path):
    large = classifier("large", {"metrics": {"top1": {"max_drop": 0}}})
    large["source"] += "\nmemory_gb = 3\n"
    with running_lab(tmp_path, HEXRIG_SLOTS="2", HEXRIG_WORKER_MEMORY_MB="6144") as lab:
        first, last = lab.run(large, socs=["SM8550", "SM8650"])
        steps = [[attempt.step for attempt in lab.attempts(each)] for each in (first, last)]
        with pytest.raises(InputError, match=r"needs 7 GB of memory, .* has 6 GB"):
            lab.submit(large | {"source": large["source"].replace("memory_gb = 3", "memory_gb = 7")})

    assert (first.verdict, last.verdict, first.accuracy.metrics) == ("pass", "pass", last.accuracy.metrics)
    assert steps == [["compile", "execute", "score"]] * 2
