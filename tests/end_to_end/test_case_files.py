"""A project's packages, weights and data as part of a case."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.end_to_end.test_triage import run_scripts, studied

pytestmark = pytest.mark.real

# The warm process has imported the `tabulate` of its environment, which the one here must replace.
PROJECT = {
    "case.py": """from pathlib import Path
import numpy, torch
from mynet import Net

files = ["src/mynet", "tabulate", "weights/*.npy", "data"]

def Model():
    return Net(torch.from_numpy(numpy.load(Path(__file__).parent / "weights/gain.npy")))

def inputs():
    return (torch.from_numpy(numpy.load("data/x.npy")),)
""",
    "src/mynet/__init__.py": "from .layers import Net\n",
    "src/mynet/layers.py": """import torch
from tabulate.own import SIZE

class Net(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.register_buffer("gain", gain)

    def forward(self, x):
        return torch.nn.functional.interpolate(x * self.gain, SIZE)
""",
    "tabulate/__init__.py": "def tabulate(*_, **__): return ''\n",
    "tabulate/own.py": "SIZE = (10, 14)\n",
}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name, array in {
        "weights/gain.npy": np.full(7, 2),
        "data/x.npy": np.sin(np.arange(70)).reshape(1, 2, 5, 7),
    }.items():
        (folder / name).parent.mkdir()
        np.save(folder / name, array.astype(np.float32))
    return folder


def run(lab, case, *arguments, precision="fp16"):
    done = lab.hexrig("run", case, "--precision", precision, "--sdk", "2.51.0", "--json", "-", *arguments)
    assert done.stdout, done.stderr
    (result,) = json.loads(done.stdout)["results"]
    return lab.client.result(result["id"]), done.stderr


def test_case_with_a_package_beside_it_passes(lab):
    result, _ = run(lab, Path(__file__).with_name("fault_cases") / "local-package.py", precision="8a8w")
    assert result.verdict == "pass"
    assert result.accuracy.sqnr_db > 35


def test_unchanged_project_is_reused_and_an_edit_is_run_traced_and_handed_over(lab, project, tmp_path):
    first, _ = run(lab, project / "case.py")
    assert (first.verdict, first.reused) == ("pass", False)
    again, said = run(lab, project / "case.py")
    assert again.reused
    assert "Uploaded 0 of 7 files" in said

    # The HTP resizes wrongly by a factor that is not whole.
    (project / "tabulate/own.py").write_text("SIZE = (10, 13)\n")
    edited, said = run(lab, project / "case.py")
    assert (edited.verdict, edited.reused) == ("mismatch", False)
    assert "Uploaded 2 of 7 files" in said

    triage = studied(lab, edited)
    assert triage.location, (triage.location_note, triage.reduced_note)
    (bad,) = [node for node in triage.location.nodes if node.is_bad]
    assert (bad.source.file, bad.source.line) == ("src/mynet/layers.py", 10)
    assert "interpolate" in bad.source.code
    project.rename(tmp_path / "gone")
    assert lab.hexrig("repro", edited.id, "--output", tmp_path / "repro").returncode == 0
    ((status, log),) = run_scripts("2.51.0", tmp_path / "repro")
    assert (status, "dB from PyTorch" in log) == (1, True), log


def test_what_is_missing_is_named_and_include_adds_it(lab, project):
    case = project / "case.py"
    case.write_text(case.read_text().replace('"tabulate", "weights/*.npy", ', ""))
    without_module, _ = run(lab, case)
    assert without_module.verdict == "invalid"
    assert 'add "tabulate/own" or "tabulate/own.py" to `files`' in without_module.summary
    assert 'File "src/mynet/layers.py", line 2, in <module>\n    from tabulate.own' in without_module.traceback

    without_weights, _ = run(lab, case, "--include", project / "tabulate")
    assert (
        "No such file or directory: 'weights/gain.npy' (add \"weights/gain.npy\" to `files`" in without_weights.summary
    )


def test_project_that_reads_the_clock_is_not_reused_and_keeps_its_paths_under_an_sdk(lab, project):
    def loaded(module_text):
        (project / "tabulate/own.py").write_text(f"{module_text}\nSIZE = (10, 14)\n")
        result, _ = run(lab, project / "case.py", "--run-on", "none")
        assert result.verdict == "compiled", result.summary
        return lab.attempts(result)[0].observation

    assert not loaded("import time").self_contained
    with_sdk = "from executorch.backends.qualcomm.utils.check_qnn_version import get_sdk_build_id as ask\nask()"
    assert "sdk_at_load" in loaded(with_sdk).kept
