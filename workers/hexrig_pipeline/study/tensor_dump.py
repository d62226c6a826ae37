"""Lowers a graph so that every delegated tensor is dumped, and runs that on the emulator or stores it for a phone."""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from hexrig_pipeline.case.cases import Sample
from hexrig_pipeline.compile.subject import Subject
from hexrig_pipeline.messages.studies import DumpProgram
from hexrig_pipeline.process.outbox import Outbox
from hexrig_pipeline.process.state import Batch, Target
from hexrig_pipeline.qnn import backend
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.program_io import stored_inputs
from hexrig_pipeline.qnn.targets import compiler_spec
from hexrig_pipeline.study.counterparts import tag_of
from hexrig_pipeline.study.dump_legend import Dump, Entry, Legend
from hexrig_pipeline.study.float32_twin import float32_twin, in_float32, needs_twin
from hexrig_pipeline.study.recording import Studied

# The buffer also takes each instruction's outputs, and pads each tensor.
BUFFER_BYTES_PER_ELEMENT = 12
SPARE_BUFFER_BYTES = 16 * 2**20


@dataclass(frozen=True)
class _Made:
    """A QNN tensor that a builder made for one of a node's outputs."""

    node: Node
    index: int
    partition: int

    @property
    def holders(self) -> list[Node]:
        """Gives the `getitem` nodes that select this output, if the node has several, and then the node itself."""
        picks = [user for user in self.node.users if user.target is operator.getitem and user.args[1] == self.index]
        return [*picks, self.node]

    @property
    def tag(self) -> str | None:
        return next(filter(None, map(tag_of, self.holders)), None)

    @property
    def elements(self) -> int:
        return _elements(self.holders[0])

    def entry(self, tag: str) -> Entry:
        encoding = self.node.meta.get("quant_attrs") or {}
        scale = encoding["scale"] if isinstance(encoding.get("scale"), float) else None
        zero_point = 0 if scale is None else int(encoding["zero_point"])
        return Entry(tag, self.partition, list(self.node.meta.get("axis_order") or ()), scale, zero_point)


@dataclass(frozen=True)
class Dumping:
    """A program that dumps its tensors, with the samples as it takes them."""

    lowering: Lowering
    samples: list[Sample]
    buffer_bytes: int
    legend: Legend

    def emulated(self, batch: Batch) -> Dump:
        """Runs it on the emulator, and gives the HTP's tensors."""
        if not self.legend.entries:
            return self.legend.read(b"", b"")
        batch.family.enter("execute")
        program = self.lowering.program.buffer
        loaded = backend.Runtime.get().load_program(program, enable_etdump=True, debug_buffer_size=self.buffer_bytes)
        method = loaded.load_method("forward")
        for sample in self.samples:
            method.execute(sample)
        paths = [batch.scratch / name for name in ("dump.etdp", "dump.bin")]
        loaded.write_etdump_result_to_file(*map(str, paths))
        return self.legend.read(*(path.read_bytes() for path in paths))

    def stored(self, outbox: Outbox) -> DumpProgram:
        """Stores it as artifacts, for a phone to run."""
        inputs = self.lowering.program_inputs()
        return {
            "program": outbox.blob(self.lowering.program.buffer),
            "samples": [stored_inputs(sample, inputs, outbox) for sample in self.samples],
            "outputs": self.lowering.program_outputs(),
            "intermediate_bytes": self.buffer_bytes,
            "legend": outbox.blob(self.legend.as_json()),
        }


def lower_for_dump(subject: Subject, target: Target, graph: GraphModule, studied: Studied, with_cpu: bool) -> Dumping:
    """Lowers the graph so that a run gives each delegated tensor, and if asked those of the ops on the CPU.

    A phone's CPU kernels are not the host's. Without their tensors, their error would be put on the HTP's next node.
    """
    subject.batch.family.enter("lower")
    example, samples = subject.case.example, [*studied.earlier, studied.sample]
    with _noting_kernels() as kernels:
        lowering, made, lowered = _lower(subject, target, graph, example)
        # The twin may delegate an op that the real program leaves on the CPU.
        delegated = {each.tag for each in made.values()}
        if is_of_twin := bool(made) and needs_twin(graph):
            kernels.clear()
            lowering, made, lowered = _lower(subject, target, float32_twin(graph), in_float32(example))
            samples = in_float32(samples)
    entries = {name: each.entry(tag) for name, each in made.items() if (tag := each.tag) and tag in delegated}
    elements = sum(each.elements for each in made.values())
    if with_cpu and made:
        entries |= {str(number): Entry(tag) for number, node in kernels.items() if (tag := _kernels_tag(node))}
        elements += sum(map(_elements, kernels.values()))
    size = SPARE_BUFFER_BYTES + BUFFER_BYTES_PER_ELEMENT * elements * len(samples)
    legend = Legend(entries, list(lowered), is_of_twin, subject.batch.facts["content_digest"])
    return Dumping(lowering, [*map(lowering.taken, samples)], size, legend)


@contextmanager
def _noting_kernels() -> Iterator[dict[int, Node]]:
    """Gives the node of each call of a CPU kernel in the programs that the block makes, by its instruction's number."""
    kernels: dict[int, Node] = {}
    emit = backend._TopLevelEmitter._emit_operator

    def noted(emitter: Any, *arguments: Any) -> Any:
        value = emit(emitter, *arguments)
        kernels[len(emitter.chain.instructions) - 1] = emitter.node
        return value

    with patch.object(backend._TopLevelEmitter, "_emit_operator", noted):
        yield kernels


def _kernels_tag(node: Node) -> str | None:
    # An op that quantizes may have its neighbour's tag, but not its value.
    return tag_of(node) if _elements(node) and "quantize" not in str(node.target) else None


def _elements(node: Node) -> int:
    value = node.meta.get("val")
    # A size that depends on the data has no hint.
    return math.prod(backend.eval_expr(size) or 0 for size in value.shape) if isinstance(value, torch.Tensor) else 0


def _lower(
    subject: Subject, target: Target, graph: GraphModule, example: Sample
) -> tuple[Lowering, dict[str, _Made], set[str | None]]:
    made: dict[str, _Made] = {}
    lowered: set[str | None] = set()
    partitions: list[object] = []
    usual_name = backend.NodeVisitor.get_tensor_name

    def unique_name(builder: Any, node: Node, wrapper_idx: int = 0) -> str:
        """Adds the partition to a tensor's name, since two partitions often use the same names."""
        name: str = usual_name(builder, node, wrapper_idx)
        if builder.enable_tensor_dump and node.op == "call_function":
            if not any(builder.edge_program is each for each in partitions):
                partitions.append(builder.edge_program)
            # From this ExecuTorch would build a map for its inspector, which raises if a name comes twice.
            node.meta.pop("qnn_tensor_name", None)
            name += f"@{len(partitions)}"
            made[name] = _Made(node, wrapper_idx, len(partitions) - 1)
        return name

    def note_tags(program: ExportedProgram) -> None:
        lowered.update(tag_of(node) for node in program.graph.nodes if node.op == "call_function")

    lowering, spec = Lowering(), _dumping(compiler_spec(subject.recipe, target.soc))
    with patch.object(backend.NodeVisitor, "get_tensor_name", unique_name):
        options = subject.lowering_options()
        lowering.run(graph, example, spec, subject.recipe, lambda: subject.batch.family.log, note_tags, options)
    return lowering, made, lowered


def _dumping(spec: list[Any]) -> list[Any]:
    options = backend.flatbuffer_to_option(spec[0].value)
    options.dump_intermediate_outputs = True
    return [replace(spec[0], value=backend.option_to_flatbuffer(options)), *spec[1:]]
