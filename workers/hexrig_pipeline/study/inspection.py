"""Studies one failing cell: its graph with each value, each node's error, and a run on the portable kernels.

Each part is a target of the batch. The first two leave a file of JSON for the worker before they report.
"""

import json
from functools import partial

import torch
from executorch.exir import EdgeCompileConfig, to_edge

from hexrig_pipeline.case.cases import copied
from hexrig_pipeline.compile.subject import Subject
from hexrig_pipeline.messages.requests import StudyTask
from hexrig_pipeline.messages.studies import NodeErrors, Outline
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn.lower import Lowering, backend_config
from hexrig_pipeline.study.counterparts import Counterparts
from hexrig_pipeline.study.node_errors import node_errors
from hexrig_pipeline.study.outline import outline, values_of
from hexrig_pipeline.study.tensor_dump import dump_tensors


def study(batch: Batch, task: StudyTask) -> None:
    """Does the task's parts, and reports each as its target's step."""
    parts = dict(zip(task["parts"], batch.targets, strict=True))

    def write(name: str, value: Outline | NodeErrors) -> None:
        (batch.exchange / f"{name}.json").write_text(json.dumps(value, allow_nan=False))

    subject, target = Subject(batch, task), parts["outline"]
    sample = subject.case.samples[task["sample"]]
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
        write("errors", node_errors(counterparts, sample, floats, {}))
    batch.report_compile(target, {})

    def trace(target: Target) -> None:
        dumped = dump_tensors(subject, target, reference, sample)
        write("errors", node_errors(counterparts, sample, floats, dumped))
        batch.report_compile(target, {})

    if traced := parts.get("errors"):
        batch.isolated([traced], partial(trace, traced))
    if portable := parts.get("portable"):
        batch.isolated([portable], partial(_run_portably, subject, reference, portable))


def _run_portably(subject: Subject, reference: torch.nn.Module, target: Target) -> None:
    subject.batch.family.enter("lower")
    # Importing it registers the kernels that quantize and dequantize.
    import executorch.kernels.quantized  # noqa: F401

    exported = torch.export.export(reference, copied(subject.case.samples[0]), strict=True)
    edge = to_edge(exported, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    lowering = Lowering(program=edge.to_executorch(backend_config()))
    subject.note_lowering(lowering, subject.batch.family.log.read)
    subject.deliver(target, lowering, lowering.program.buffer, [])
