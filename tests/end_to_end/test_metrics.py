"""A case's own metric, and the forms in which a module takes and gives its tensors."""

import io

import numpy as np
import pytest
import torch

from hexrig.runtime.transport import blob_of
from tests.end_to_end.fixtures import case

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


def classifier(name, expect):
    return case(name, **CLASSIFIER, after=f"{METRIC}\nexpect = {expect!r}")


def test_metric_is_taken_of_the_module_the_quantized_graph_and_the_program(lab):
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


def test_exported_model_has_its_metric_in_its_hooks(lab, tmp_path):
    rows = np.eye(4, dtype=np.float32)[None].repeat(2, axis=0)
    torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.zeros(4, 4),)), tmp_path / "relu.pt2")
    np.savez(arrays := io.BytesIO(), rows)
    (tmp_path / "relu.inputs.npz").write_bytes(arrays.getvalue())
    files = {"pt2": tmp_path / "relu.pt2", "inputs": tmp_path / "relu.inputs.npz"}
    for path in files.values():
        lab.client.upload(path)
    hooks = "def metric(outputs, labels): return {'sum': sum(each.sum() for each in outputs)}"

    (result,) = lab.run({"id": "relu", "hooks": hooks} | {name: blob_of(path) for name, path in files.items()})

    assert result.verdict == "pass", result.summary
    assert result.accuracy.metrics["sum"].float == 8
    assert result.accuracy.metrics["sum"].program == pytest.approx(8, abs=0.05)


def test_inputs_and_outputs_may_be_keywords_dicts_and_dataclasses(lab):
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
