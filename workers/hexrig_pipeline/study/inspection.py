"""Studies one failing cell: its graph with each value, each node's error, and a run on the portable kernels.

Each part is a target of the batch. The first two leave a file of JSON for the worker before they report.
"""

import json
from functools import partial

import torch

from hexrig_pipeline.case.cases import copied
from hexrig_pipeline.compile.subject import Subject
from hexrig_pipeline.messages.requests import PhoneTensors, StudyTask
from hexrig_pipeline.messages.studies import DumpProgram, NodeError, NodeErrors, Outline
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.lower import Lowering, backend_config
from hexrig_pipeline.study.counterparts import Counterparts
from hexrig_pipeline.study.dump_legend import Dump, Legend
from hexrig_pipeline.study.htp_errors import htp_errors
from hexrig_pipeline.study.outline import outline
from hexrig_pipeline.study.quantizer_errors import costliest_sample, quantizer_errors
from hexrig_pipeline.study.recording import Studied, values_of
from hexrig_pipeline.study.tensor_dump import lower_for_dump


def study(batch: Batch, task: StudyTask) -> None:
    """Does the task's parts, and reports each as its target's step."""
    parts = dict(zip(task["parts"], batch.targets, strict=True))

    def write(name: str, value: Outline | NodeErrors | DumpProgram) -> None:
        (batch.exchange / f"{name}.json").write_text(json.dumps(value, allow_nan=False))

    subject, target = Subject(batch, task), parts["outline"]
    counterparts, samples = Counterparts(subject.exported), subject.case.samples
    studied = Studied.of(counterparts.original, samples, task["sample"])
    nodes = outline(counterparts.original, values_of(counterparts.original, studied), batch.outbox)
    # Quantizing may be the very thing that fails.
    write("outline", {"nodes": nodes})

    subject.load_sdk(target)
    quantized = subject.quantized(target.soc)
    graph = subject.exported.module() if quantized is None else quantized
    counterparts.follow(graph, subject.recipe["precision"])
    write("outline", {"nodes": [node | {"encoding": counterparts.encoding(node["name"])} for node in nodes]})

    lossiest, losses = studied, {}
    if "errors" in parts and quantized is not None:
        # The measuring gets a time limit of its own.
        batch.family.enter("quantize")
        if task["traces_loss"]:
            lossiest = Studied.of(counterparts.original, samples, costliest_sample(counterparts, samples))
        losses = quantizer_errors(counterparts, lossiest, task["traces_loss"])

    def write_errors(on_htp: dict[str, NodeError], is_of_twin: bool) -> None:
        errors = _by_host({name: losses.get(name, {}) | on_htp.get(name, {}) for name in losses | on_htp}, counterparts)
        write(
            "errors",
            {"nodes": errors, "sample": studied.number, "quantizer_sample": lossiest.number, "is_of_twin": is_of_twin},
        )

    # The quantizer's loss is known long before a large model is lowered.
    write_errors({}, is_of_twin=False)
    batch.report_compile(target, {})

    def trace(target: Target) -> None:
        if tensors := task["phone_tensors"]:
            dump = _phones_dump(batch, tensors)
        else:
            dumping = lower_for_dump(subject, target, graph, studied, with_cpu=task["keeps_program"])
            if task["keeps_program"] and dumping.legend.entries:
                write("dump_program", dumping.stored(batch.outbox))
            dump = dumping.emulated(batch)
        write_errors(htp_errors(counterparts, studied, dump, subject.recipe["precision"] == "fp16"), dump.is_of_twin)
        batch.report_compile(target, {})

    if traced := parts.get("errors"):
        batch.isolated([traced], partial(trace, traced))
    if portable := parts.get("portable"):
        batch.isolated([portable], partial(_run_portably, subject, graph, portable))


def _phones_dump(batch: Batch, tensors: PhoneTensors) -> Dump:
    batch.family.enter("execute")
    read = batch.outbox.read
    legend = Legend.parse(read(tensors["legend"]))
    if legend.content_digest != batch.facts["content_digest"]:
        raise ValueError("the case now gives other weights or inputs than the phone ran with")
    return legend.read(read(tensors["etdump"]), read(tensors["intermediates"]))


def _by_host(errors: dict[str, NodeError], counterparts: Counterparts) -> dict[str, NodeError]:
    """Gives a folded node's figures to the node that it was folded into, which is the op that really runs."""
    for name, host in counterparts.hosts.items():
        folded = [*errors.get(host, {}).get("folded", ()), name]
        errors[host] = errors.get(host, {}) | errors.pop(name, {}) | {"folded": folded}
    return errors


def _run_portably(subject: Subject, reference: torch.nn.Module, target: Target) -> None:
    subject.batch.family.enter("lower")
    # Importing it registers the kernels that quantize and dequantize.
    backend.find("quantized_kernels")

    exported = torch.export.export(reference, copied(subject.case.example), strict=True)
    edge = backend.to_edge(exported, compile_config=backend.EdgeCompileConfig(_check_ir_validity=False))
    lowering = Lowering(program=edge.to_executorch(backend_config()))
    subject.note_lowering(lowering, subject.batch.family.log.read)
    subject.deliver(target, lowering, lowering.program.buffer, [])
