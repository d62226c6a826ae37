"""Writes the programs of the runner's tests into a folder. It is plain ExecuTorch, with none of hexrig's code."""

import sys
from pathlib import Path

import torch
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils.utils import (
    generate_htp_compiler_spec,
    generate_qnn_executorch_compiler_spec,
    to_edge_transform_and_lower_to_qnn,
)
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.extension.llm.custom_ops import op_fallback  # noqa: F401 - it defines llama::fallback


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total.add_(x)
        return self.total * 1


class Decoder(torch.nn.Module):
    """Gives the scores after each token, and the tokens' entries for the cache. It has two shards."""

    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.sin(torch.arange(44.0) ** 2).reshape(11, 4))
        self.register_buffer("head", torch.cos(torch.arange(44.0) ** 2).reshape(11, 4))

    def forward(self, tokens, cache):
        entries = torch.nn.functional.embedding(tokens, self.table)
        hidden = torch.ops.llama.fallback.default(entries + cache.sum(1, keepdim=True))
        return torch.nn.functional.linear(hidden, self.head), entries


def exported(function, *inputs, most_rows=None, dim=0):
    shapes = most_rows and (({dim: torch.export.Dim("rows", min=0, max=most_rows)},),)
    return torch.export.export(Function(function), inputs, dynamic_shapes=shapes)


def on_cpu():
    methods = {
        "forward": exported(lambda x: x + 1, torch.ones(3)),
        "both": exported(lambda x, y: (x + y, x * y), torch.ones(3), torch.ones(3)),
        "channels_last": exported(lambda x: x + x, torch.ones(1, 2, 3, 4).to(memory_format=torch.channels_last)),
        "empty": exported(lambda x: x + 1, torch.ones(0, 3)),
        "rank_0": exported(lambda x: x + 1, torch.tensor(1)),
        "dynamic": exported(lambda x: x + 1, torch.ones(4, 2), most_rows=4),
        "nonzero": exported(torch.nonzero, torch.ones(4)),
        "no_inputs": exported(lambda: torch.arange(3)),
        "pick": exported(lambda x, at: x.index_select(0, at), torch.ones(3), torch.tensor([0])),
        "total": torch.export.export(Total(), (torch.ones(3),)),
        "entries": exported(lambda x: x + 0, torch.ones(2, 4, 3), most_rows=4, dim=1),
        "image": exported(lambda x: x + 0, torch.ones(1, 2, 3, 4)),
        "shards": exported(lambda x: torch.ops.llama.fallback.default(x + 1) * 2, torch.ones(4, 2), most_rows=4),
        "token": exported(lambda x: x + 0, torch.ones(1, 1, dtype=torch.int32)),
    }
    for dtype in ("float32", "float16", "bfloat16", "int8", "uint16", "int64"):
        methods[dtype] = exported(lambda x: x, torch.zeros(1, 4, 4, dtype=getattr(torch, dtype)))
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])])
    return to_edge(methods, constant_methods={"number": 7}).to_executorch(config)


def unplanned():
    planning = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    methods = {
        "forward": exported(lambda x, y: (x + y, x * y), torch.ones(3), torch.ones(3)),
        "aliases": exported(lambda x: (x, *[x + 1] * 2), torch.ones(3)),
        "dynamic": exported(lambda x: x + 1, torch.ones(4, 2), most_rows=4),
    }
    return to_edge(methods).to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning))


def on_htp(**options):
    backend = generate_htp_compiler_spec(use_fp16=True)
    specs = generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, backend, **options)
    module = Function(lambda x, y: torch.relu(x + y) * y)
    return to_edge_transform_and_lower_to_qnn(module, (torch.ones(3), torch.ones(3)), specs).to_executorch()


def decoder():
    tokens = {"prefill": 3, "decode": 1}
    inputs = {name: (torch.ones(1, count, dtype=torch.int32), torch.ones(1, 8, 4)) for name, count in tokens.items()}
    backend = generate_htp_compiler_spec(use_fp16=True)
    specs = {name: generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, backend) for name in tokens}
    modules, on_cpu = {name: Decoder() for name in tokens}, {"llama.fallback.default"}
    return to_edge_transform_and_lower_to_qnn(modules, inputs, specs, skip_node_op_set=on_cpu).to_executorch()


if __name__ == "__main__":
    programs = {
        "cpu": on_cpu(),
        "unplanned": unplanned(),
        "decoder": decoder(),
        "htp": on_htp(),
        "htp_dumping": on_htp(dump_intermediate_outputs=True),
        "htp_logging": on_htp(debug=True),
    }
    for name, program in programs.items():
        Path(sys.argv[1], f"{name}.pte").write_bytes(program.buffer)
