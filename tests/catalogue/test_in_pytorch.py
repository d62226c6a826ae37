"""Cases in plain PyTorch. It runs in a process of its own: this one must stay free of torch's threads."""

import json
import subprocess
import sys

import pytest

from hexrig.case import OpCase
from hexrig_catalogue.catalogue import find_cases

pytestmark = pytest.mark.real

LOAD_AND_RUN = """
import json, sys, torch
from hexrig_pipeline.case.cases import load_case
found = {}
for definition in json.load(sys.stdin):
    try:
        case = load_case(definition)
        outputs = torch.utils._pytree.tree_leaves(case.module(*case.samples[0]))
        found[definition["id"]] = {"is_sound": all(o.numel() and bool(o.isfinite().all()) for o in outputs)}
        if definition["id"].startswith("my/"):
            found[definition["id"]] = {"output": outputs[0].tolist(), "calibration": case.calibration[0][0].tolist()}
    except Exception as error:
        found[definition["id"]] = {"error": str(error)}
print(json.dumps(found))
"""
FOUR = {"values": [1.0, -2.0, 3.0, 0.0]}
OWN = {
    "steps": {"op": "aten.clone", "args": [{"shape": [99], "range": [0.5, 2.5], "step": 1}]},
    "calibrated": {"op": "aten.clone", "args": [{"shape": [9], "range": [5, 6], "calibration_range": [0, 1]}]},
    "nested": {"op": "aten.neg", "args": [{"op": "aten.topk", "args": [FOUR, 2], "output": 1}]},
    "infinite": {"op": "aten.clamp", "args": [FOUR, "-inf", 2]},
    "file": {"op": "aten.from_file", "args": ["weights.bin"]},
    "nested-file": {"op": "aten.neg", "args": [{"op": "aten.from_file", "args": ["weights.bin"]}]},
    "print": {"op": "aten._print", "args": ["text"]},
    "no-tensor": {"op": "aten.manual_seed", "args": [1]},
}
BUILT_IN = [
    case.definition for name in ("op/*", "fusion/*", "block/*", "upstream/conv1d/*") for case in find_cases(name)
]


@pytest.fixture(scope="module")
def found():
    cases = [*BUILT_IN, *(OpCase.model_validate({"id": f"my/{name}"} | case) for name, case in OWN.items())]
    definitions = json.dumps([case.with_defaults() for case in cases])
    done = subprocess.run([sys.executable, "-c", LOAD_AND_RUN], input=definitions, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_every_built_in_case_gives_finite_outputs(found):
    assert {case.id: found[case.id] for case in BUILT_IN if found[case.id] != {"is_sound": True}} == {}


def test_tensors_follow_their_specs(found):
    assert set(found["my/steps"]["output"]) == {0.5, 1.5, 2.5}
    assert max(found["my/calibrated"]["calibration"]) < 1 < 5 <= min(found["my/calibrated"]["output"])
    assert found["my/nested"]["output"] == [-2, 0]
    assert found["my/infinite"]["output"] == [1, -2, 2, 0]


@pytest.mark.parametrize("name", ["file", "nested-file", "print", "no-tensor"])
def test_only_ops_on_tensors_are_allowed(found, name):
    assert "is not an op on tensors" in found[f"my/{name}"]["error"]
