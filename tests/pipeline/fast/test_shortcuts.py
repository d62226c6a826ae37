import subprocess
import sys

import pytest

from hexrig_workers.processes.warm_environment import build_environment

# In a process of its own, so that the tests' process stays free of torch.
SAME_AS_THE_ORIGINALS = """
import torch
import torch.ao.quantization.fx._decomposed
from hexrig_pipeline.fast.shortcuts import changed_functions, import_executorch_quickly, lowering_shortcuts

import_executorch_quickly()
assert changed_functions() == []
from executorch.exir.dialects.edge import _ops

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


def fake_encodings():
    ops, forms = torch.ops.quantized_decomposed, []
    with torch._subclasses.FakeTensorMode():
        scales, zeros = torch.ones(3), torch.zeros(3, dtype=torch.int64)
        for x in (torch.ones(2, 3), torch.ones(3, 2).t(), torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last)):
            for dtype in (torch.int8, torch.int32):
                by_tensor, by_channel = (0.5, 0, -128, 127, dtype), (scales, zeros, 1, -128, 127, dtype)
                first, second = ops.quantize_per_tensor(x, *by_tensor), ops.quantize_per_channel(x, *by_channel)
                half = ops.dequantize_per_tensor(first, *by_tensor, out_dtype=torch.half)
                floats = ops.dequantize_per_tensor(first, *by_tensor), ops.dequantize_per_channel(second, *by_channel)
                forms += [(each.dtype, each.shape, each.stride()) for each in (first, second, half, *floats)]
    return forms


with lowering_shortcuts():
    fake_encodings()
    hits = torch._subclasses.FakeTensorMode.cache_hits
    from_cache = fake_encodings()
    assert torch._subclasses.FakeTensorMode.cache_hits >= hits + len(from_cache)
torch._subclasses.FakeTensorMode.cache_clear()
assert from_cache == fake_encodings()


def after_edits():
    module, x = torch.fx.symbolic_trace(lambda x: x + 1), torch.tensor(3)
    node = next(node for node in module.graph.nodes if node.op == "call_function")
    answers = []
    for edit in (lambda: None, lambda: node.update_arg(1, 5), lambda: setattr(node, "target", torch.mul), lambda: None):
        edit()
        module.recompile()
        answers.append(int(module(x)))
    return answers


with lowering_shortcuts():
    assert after_edits() == [4, 8, 15, 15]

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
