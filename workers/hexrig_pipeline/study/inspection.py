"""A study of one failing cell: the graph with its values, each node's error, and a run on the portable kernels.

Each part is a target of the batch. The first two leave a file of JSON for the worker before they report.
"""

import json
from functools import partial

import torch
from executorch.exir import EdgeCompileConfig, to_edge

from hexrig_pipeline.case.cases import copied
from hexrig_pipeline.compile.subject import Subject
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.lower import Lowering, backend_config
from hexrig_pipeline.study.counterparts import Counterparts
from hexrig_pipeline.study.node_errors import node_errors
from hexrig_pipeline.study.outline import outline, values_of
from hexrig_pipeline.study.tensor_dump import dump_tensors


def study(batch: Batch) -> None:
    parts = dict(zip(batch.request["parts"], batch.targets, strict=True))

    def write(name: str, value: object) -> None:
        (batch.exchange / f"{name}.json").write_text(json.dumps(value, allow_nan=False))

    subject, target = Subject(batch), parts["outline"]
    sample = subject.case.samples[batch.request["sample"]]
    counterparts = Counterparts(subject.exported)
    floats = values_of(counterparts.original, sample)
    nodes = outline(counterparts.original, floats, batch.outbox)
    # Quantizing may be the very thing that fails.
    write("outline", {"nodes": nodes})

    subject.load_sdk(target)
    quantized = subject.quantized(target.soc)
    reference = counterparts.follow(subject.exported.module() if quantized is None else quantized)
    write("outline", {"nodes": [node | {"encoding": counterparts.encoding(node["name"])} for node in nodes]})
    if "errors" in parts:
        # The quantizer's loss is known long before a large model is lowered.
        write("errors", {"nodes": node_errors(counterparts, sample, floats, {})})
    batch.report(target, {})

    def trace(target: Target) -> None:
        dumped = dump_tensors(subject, target, reference, sample)
        write("errors", {"nodes": node_errors(counterparts, sample, floats, dumped)})
        batch.report(target, {})

    for name, part in (("errors", trace), ("portable", partial(_run_portably, subject, reference))):
        if name in parts:
            batch.isolated([parts[name]], partial(part, parts[name]))


def _run_portably(subject: Subject, reference: torch.nn.Module, target: Target) -> None:
    subject.batch.family.enter("lower")
    # Importing it registers the kernels that quantize and dequantize.
    import executorch.kernels.quantized  # noqa: F401

    exported = torch.export.export(reference, copied(subject.case.samples[0]), strict=True)
    edge = to_edge(exported, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    lowering = Lowering(program=edge.to_executorch(backend_config()))
    subject.note_lowering(lowering, subject.batch.family.log.read)
    subject.deliver(target, lowering, lowering.program.buffer, [])
