import subprocess
import sys

import pytest

from hexrig_workers.processes.warm_environment import build_environment

# In a process of its own, so that the tests' process stays free of torch.
SAME_AS_THE_ORIGINALS = """
import torch
from hexrig_pipeline.fast.known_builds import is_audited
from hexrig_pipeline.fast.shortcuts import import_executorch_quickly, lowering_shortcuts

assert is_audited(), "the pinned ExecuTorch would take the plain path"
import_executorch_quickly()
from executorch.exir.dialects.edge import _ops
from ruamel.yaml import YAML

_ops.YAML = YAML
assert _ops._edge_dialect_info == _ops._load_edge_dialect_info() != {}

with lowering_shortcuts():
    quick = torch.export.exported_program._collect_all_valid_cia_ops()
assert quick == torch.export.exported_program._collect_all_valid_cia_ops() != set()


def decomposed():
    exported = torch.export.export(torch.nn.GRU(2, 2), (torch.ones(3, 2),))
    return [exported.run_decompositions(table).graph_module.code for table in ({}, None)]


def kernels_while_overridden():
    table = dict.fromkeys(quick, print)
    with torch.export.exported_program._override_composite_implicit_decomp(table):
        during = {op: {key: kernel is print for key, kernel in op.py_kernels.items()} for op in table}
        fake_rules = set(torch._subclasses.fake_impls.op_implementations_dict)
    return during, fake_rules, {op: op.py_kernels.copy() for op in table}


original = decomposed(), kernels_while_overridden()
with lowering_shortcuts():
    first, remembered = ((decomposed(), kernels_while_overridden()) for _ in range(2))
assert first == remembered == original
"""


@pytest.mark.real
def test_shortcuts_give_what_the_originals_do():
    command = [sys.executable, "-c", SAME_AS_THE_ORIGINALS]
    done = subprocess.run(command, capture_output=True, text=True, env=build_environment({}), check=False)
    assert done.returncode == 0, done.stderr
