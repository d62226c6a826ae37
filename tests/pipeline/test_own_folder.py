"""Three modules tell the pipeline's files from a user's. Each must know all of its folders, not only its own."""

import json
import subprocess
import sys

import pytest

from hexrig.case import OpCase
from hexrig_workers.processes.warm_environment import build_environment
from tests.end_to_end.fixtures import case

pytestmark = pytest.mark.real

# In a process of its own, so that the tests' process stays free of torch.
OBSERVE = """
import json, socket, sys, torch
from functools import partial
from pathlib import Path
from hexrig_pipeline.case.cases import load_case
from hexrig_pipeline.case.self_contained import is_self_contained, probe_case
from hexrig_pipeline.process.state import Batch
from hexrig_pipeline.study.outline import outline

folder, cases = sys.argv[1], json.loads(sys.argv[2])
ours, theirs = socket.socketpair()
target = {"cell": 0, "soc": "", "sdk": "", "sdk_root": "", "emulate": False}
plan, limits = {"work": folder, "exchange": folder}, {"timeout_s": 600, "output_mb": 100}
batch = Batch({"plan": plan, "targets": [target], "is_confined": False} | limits, theirs)

def source_files(definition):
    case = load_case(definition)
    graph = torch.export.export(case.module, case.samples[0], strict=True).module()
    return [node["source"] and node["source"]["file"] for node in outline(graph, {}, batch.outbox) if "source" in node]

# First, since seeding reads the source of its callers only once.
probe = probe_case(cases["healthy"], batch.family)
batch.isolated(batch.targets, partial(load_case, cases["broken"]))
report = next(json.loads(line) for line in ours.makefile() if line.startswith("{"))
observed = {
    "traceback": report["observation"]["failure"]["traceback"],
    "is_self_contained": is_self_contained(cases["healthy"], load_case(cases["healthy"]), probe),
    "source_files": {name: source_files(cases[name]) for name in ("healthy", "op")},
}
Path(folder, "observed.json").write_text(json.dumps(observed))
"""


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own-folder")
    cases = {
        "healthy": case("healthy", "return x.relu()"),
        "broken": case("broken", "return x", before="import no_such_module"),
        "op": OpCase(id="op", op="aten.relu.default", args=[{"shape": [2]}]).with_defaults(),
    }
    command = [sys.executable, "-c", OBSERVE, folder, json.dumps(cases)]
    subprocess.run(command, env=build_environment({}), check=True)
    return json.loads((folder / "observed.json").read_text())


def test_traceback_starts_at_the_users_frame(observed):
    assert observed["traceback"].splitlines()[1] == '  File "broken.py", line 2, in <module>'


def test_source_line_is_the_users_and_never_the_pipelines(observed):
    assert observed["source_files"] == {"healthy": ["healthy.py"], "op": [None]}


def test_case_is_self_contained_though_seeding_reads_the_pipelines_source(observed):
    assert observed["is_self_contained"]
