import subprocess
import sys

from hexrig.case import OpCase
from hexrig.recipe import Recipe
from hexrig_pipeline.messages import definitions
from hexrig_workers.processes.tasks import compile_task


def test_pipeline_is_sent_the_fields_that_nobody_set():
    case = OpCase(id="nested", op="aten.relu", args=[{"op": "aten.neg", "args": [{"shape": [2]}]}])
    task = compile_task(case, Recipe(precision="8a8w"))
    (call,) = task["case"]["args"]
    assert task["recipe"].keys() == definitions.Recipe.__required_keys__
    assert task["case"].keys() == definitions.OpCase.__required_keys__
    assert call.keys() == definitions.OpCall.__required_keys__
    assert call["args"][0].keys() == definitions.TensorSpec.__required_keys__


def test_worker_uses_the_pipelines_types_without_importing_it():
    script = "import sys, hexrig_workers.lease_work; print({'hexrig_pipeline', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
