"""A triage's remedies, with the real quantizer, compiler and emulator."""

import json

import httpx
import pytest

from tests.end_to_end.fixtures import TOKEN
from tests.service.fixtures import bearer

pytestmark = pytest.mark.real

PACKAGE = """\
import torch


class Chooser(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(16, 32), torch.nn.Linear(32, 8)

    def forward(self, x, hidden):
        scores = self.second(self.first(x).relu()) * 8
        masked = scores + hidden * -10000.0
        return masked.softmax(-1)
"""
CASE = """\
import torch
from chooser import Chooser

files = ["chooser.py"]
expect = {"metrics": {"top1": {"min": 0.9}}}


def Model():
    torch.manual_seed(0)
    return Chooser()


def inputs():
    seeded = torch.Generator().manual_seed(1)
    return [(torch.randn(64, 16, generator=seeded), torch.eye(8).repeat(8, 1)) for _ in range(2)]


def labels():
    return [Model()(*sample).argmax(-1) for sample in inputs()]


def metric(outputs, labels):
    return {"top1": (torch.cat(outputs).argmax(-1) == torch.cat(labels)).float().mean().item()}
"""


def test_project_that_fails_only_its_metric_gets_its_masks_line_and_remedies_that_pass_when_pasted(lab, tmp_path):
    (tmp_path / "chooser.py").write_text(PACKAGE)
    (path := tmp_path / "choose.py").write_text(CASE)

    def run(*arguments):
        return json.loads(lab.hexrig("run", path, *arguments, "--fresh", "--json=-").stdout)["results"][0]

    failed = run("--sdk=2.51.0", "--precision=8a8w")
    assert failed["failed_checks"] == ["metric"], failed["summary"]
    done = lab.hexrig("triage", failed["id"])
    assert done.returncode == 0, done.stderr
    triage = lab.client.start_triage(failed["id"])

    assert (triage.conclusion.culprit, "takes top1 from 1 to" in triage.conclusion.summary) == ("quantizer", True)
    (mask,) = triage.masks
    assert (mask.source.file.endswith("chooser.py"), mask.source.line) == (True, 11)
    assert "masked = scores + hidden * -10000.0" in done.stdout
    assert triage.sensitivities[0].modules == "./aten.add"

    cheapest, dearest = triage.remedies[0], triage.remedies[-1]
    assert (cheapest.recipe.precision, dearest.recipe.precision) == ("8a8w", "fp16")
    assert cheapest.to_paste in done.stdout
    again = run(*cheapest.arguments)
    assert (again["verdict"], again["recipe"], again["reused"]) == ("pass", cheapest.recipe.key, False)
    assert again["accuracy"]["metrics"]["top1"]["program"] == cheapest.figures["top1"] >= 0.9

    page = httpx.get(f"{lab.url}/ui/results/{failed['id']}", headers=bearer(TOKEN)).text
    assert f'id="remedy-{cheapest.result}"' in page
    assert "chooser.py:11" in page
