"""Lowers and runs cases as a user's own script would. It imports nothing of hexrig, and is run as a script.

For each case of `cases.json` in the current folder, it writes the files that hexrig is then given, and what it saw
itself as `NAME.plain.json`.

Its path must not hold the word "executorch": torch then leaves the guards out of an exported module, which changes
how the quantizer calibrates a `cat`.
"""

import copy
import json
import math
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import torch
from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer, QuantDtype
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils as qnn
from executorch.runtime import Runtime
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

SOC = QcomChipset.SM8650
NOT_OPS = ("getitem", "quantize_per_", "executorch_call_delegate")


class Call(torch.nn.Module):
    def __init__(self, op, others):
        super().__init__()
        _, name, overload = op.split(".")
        self.op, self.others = getattr(getattr(torch.ops.aten, name), overload), others

    def forward(self, *operands):
        return self.op(*operands, *self.others)


def load(case):
    name = case["name"]
    if call := case["call"]:
        Path(f"{name}.json").write_text(json.dumps([{"id": name} | call]))
        given = [each for each in call["args"] if isinstance(each, dict)]
        sample = tuple(torch.tensor(each["values"], dtype=getattr(torch, each["dtype"])) for each in given)
        return Call(call["op"], call["args"][len(given) :]), [sample], None
    Path(f"{name}.py").write_text(case["source"])
    file = runpy.run_path(f"{name}.py")
    return file["Model"](), file["inputs"](), file.get("dynamic_shapes", lambda: None)()


def quantized(program, samples, precision):
    quantizer = QnnQuantizer(soc_model=SOC)
    quantizer.set_default_quant_config(getattr(QuantDtype, f"use_{precision}"), is_conv_per_channel=True)
    prepared = prepare_pt2e(program.module(), quantizer)
    for sample in samples:
        prepared(*sample)
    return convert_pt2e(prepared)


def answers(run, samples):
    outputs = (run(*sample) for sample in samples)
    return [[leaf.clone() for leaf in torch.utils._pytree.tree_leaves(each)] for each in outputs]


def save_arrays(path, samples):
    np.savez(path, *(torch.stack(column).contiguous().numpy() for column in zip(*samples, strict=True)))


def decibels(wanted, got):
    noise = (got.double() - wanted.double()).square().sum().item()
    signal = wanted.double().square().sum().item()
    if noise == 0:
        return 200.0
    return 10 * math.log10(signal / noise) if signal and math.isfinite(noise) else -200.0


def local_decibels(wanted, got, step):
    """The lowest SQNR of an element that is off by over 8 steps, and of a slice that is off by over 3."""
    signal, noise = wanted.double().square(), (got.double() - wanted.double()).square()

    def lowest(signals, noises, steps):
        ratios = (signals.clamp(min=signal.mean()) / noises)[noises > (steps * step) ** 2]
        return 10 * ratios.min().log10().clamp(-200, 200).item() if ratios.numel() else 200.0

    def by_slice(squares, dim):
        return squares.movedim(dim, 0).flatten(1).mean(1)

    dims = [dim for dim, size in enumerate(wanted.shape) if size > 1 and wanted.numel() // size >= 16]
    slices = [lowest(by_slice(signal, dim), by_slice(noise, dim), 3) for dim in dims]
    return {"element_db": lowest(signal, noise, 8.5), "slice_db": min(slices, default=200.0)}


def steps_of(graph):
    """The distance between two quantized values of each output, or 0 for one that is not quantized."""
    outputs = torch.utils._pytree.tree_leaves(graph.graph.output_node().args)
    return [node.args[1] if "dequantize_per_tensor" in str(node.target) else 0 for node in outputs]


def try_case(case, tell):
    name, form, precision = case["name"], case["form"], case["precision"]
    module, samples, dynamic = load(case)
    floats = wanted = answers(copy.deepcopy(module), samples)
    if form in ("pt2", "quantized-pt2", "pte"):
        save_arrays(f"{name}.inputs.npz", samples)

    tell(stage="compile")
    program = torch.export.export(module, samples[0], dynamic_shapes=dynamic, strict=True)
    if form == "pt2":
        torch.export.save(program, f"{name}.pt2")
        module = program = torch.export.load(f"{name}.pt2")
    steps = [0] * len(floats[0])
    if precision != "fp16":
        module = quantized(program, samples, precision)
        wanted, steps = answers(copy.deepcopy(module), samples), steps_of(module)
    if form == "quantized-pt2":
        torch.export.save(torch.export.export(module, samples[0], dynamic_shapes=dynamic), f"{name}.pt2")
        module, floats = torch.export.load(f"{name}.pt2"), wanted

    htp = qnn.generate_htp_compiler_spec(use_fp16=precision == "fp16")
    spec = qnn.generate_qnn_executorch_compiler_spec(soc_model=SOC, backend_options=htp)
    edge = qnn.to_edge_transform_and_lower_to_qnn(module, samples[0], spec, dynamic_shapes=dynamic)
    calls = [node for node in edge.exported_program().graph.nodes if node.op == "call_function"]
    ops = [getattr(node.target, "__name__", str(node.target)) for node in calls]
    on_cpu = [op for op in ops if not any(each in op for each in NOT_OPS)]
    buffer = edge.to_executorch().buffer
    if form == "pte":
        Path(f"{name}.pte").write_bytes(buffer)
        save_arrays(f"{name}.outputs.npz", wanted)
        # Whoever has only the program and the arrays knows no more than these.
        floats, steps = wanted, [0] * len(steps)

    tell(stage="run", partitions=ops.count("executorch_call_delegate"), cpu_ops=len(on_cpu))
    loaded = Runtime.get().load_program(buffer)
    method = loaded.load_method("forward")
    got = answers(lambda *sample: method.execute(sample)[-len(steps) :], samples)
    outputs = [
        {
            "sqnr_db": decibels(reference, actual),
            "float_db": decibels(exact, actual),
            "steps": step and (actual.double() - reference.double()).square().mean().sqrt().item() / step,
            "is_integer": not reference.is_floating_point(),
            **local_decibels(reference, actual, step),
        }
        for sample in zip(floats, wanted, got, strict=True)
        for exact, reference, actual, step in zip(*sample, steps, strict=True)
    ]
    tell(stage="done", outputs=outputs)


def in_a_child(case):
    """The backend may abort the process, so each stage is written down before it begins."""
    seen = {}

    def tell(**facts):
        seen.update(facts)
        Path(f"{case['name']}.plain.json").write_text(json.dumps(seen))

    if (child := os.fork()) == 0:
        try:
            tell(stage="load")
            try_case(case, tell)
        except Exception as error:  # noqa: BLE001
            tell(error=f"{type(error).__name__}: {error}"[:300])
        finally:
            os._exit(0)
    os.waitpid(child, 0)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.mkldnn.enabled = False
    share, shares = map(int, sys.argv[1:])
    for each in json.loads(Path("cases.json").read_text())[share::shares]:
        in_a_child(each)
