"""Runs a graph on the emulator with every delegated tensor dumped, and gives each in PyTorch's layout and scale."""

import math
import operator
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import torch
from executorch.backends.qualcomm.builders.node_visitor import NodeVisitor
from executorch.backends.qualcomm.serialization.qc_schema_serialize import flatbuffer_to_option, option_to_flatbuffer
from executorch.exir.tensor import get_scalar_type
from executorch.runtime import Runtime
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from hexrig_pipeline.case.cases import Sample
from hexrig_pipeline.compile.subject import Subject
from hexrig_pipeline.process.state import Target
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.targets import compiler_spec
from hexrig_pipeline.study.counterparts import tag_of
from hexrig_pipeline.study.float32_twin import float32_twin, in_float32, needs_twin
from hexrig_pipeline.study.recording import Studied

# The buffer also takes each instruction's outputs, and pads each tensor.
BUFFER_BYTES_PER_ELEMENT = 12
SPARE_BUFFER_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Dumped:
    """A tensor that the HTP computed, with the partition that it came from."""

    partition: int
    values: torch.Tensor


@dataclass(frozen=True)
class Dump:
    """The HTP's tensors by the tag of the node that each came from, and the tags that lowering kept.

    A tag may have several tensors, since lowering can make several nodes of one.
    """

    tensors: dict[str, list[Dumped]]
    lowered: set[str | None]
    is_of_twin: bool
    """Whether the tensors are those of the graph's float32 copy."""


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
        value = self.holders[0].meta.get("val")
        return math.prod(map(int, value.shape)) if isinstance(value, torch.Tensor) else 0

    def as_in_pytorch(self, tensor: torch.Tensor) -> torch.Tensor:
        meta = self.node.meta
        if len(order := meta.get("axis_order") or ()) == tensor.dim() > 1:
            tensor = tensor.permute([list(order).index(dim) for dim in range(len(order))])
        encoding = meta.get("quant_attrs") or {}
        if isinstance(encoding.get("scale"), float) and tensor.element_size() < 4 and tensor.dtype != torch.bool:
            tensor = (tensor.float() - encoding["zero_point"]) * encoding["scale"]
        return tensor


def dump_tensors(subject: Subject, target: Target, graph: GraphModule, studied: Studied) -> Dump:
    """Lowers the graph, runs it on the sample, and gives the HTP's tensors."""
    family = subject.batch.family
    family.enter("lower")
    example, samples = subject.case.example, [*studied.earlier, studied.sample]
    lowering, made, lowered = _lower(subject, target, graph, example)
    # The twin may delegate an op that the real program leaves on the CPU.
    delegated = {each.tag for each in made.values()}
    if not made:
        return Dump({}, lowered, is_of_twin=False)
    if is_of_twin := needs_twin(graph):
        lowering, made, lowered = _lower(subject, target, float32_twin(graph), in_float32(example))
        samples = in_float32(samples)

    family.enter("execute")
    size = SPARE_BUFFER_BYTES + BUFFER_BYTES_PER_ELEMENT * sum(each.elements for each in made.values()) * len(samples)
    loaded = Runtime.get().load_program(lowering.program.buffer, enable_etdump=True, debug_buffer_size=size)
    method = loaded.load_method("forward")
    for sample in samples:
        method.execute(lowering.taken(sample))
    paths = [subject.batch.scratch / name for name in ("dump.etdp", "dump.bin")]
    loaded.write_etdump_result_to_file(*map(str, paths))

    dumped = defaultdict(list)
    for name, tensor in _tensors_in(*(path.read_bytes() for path in paths)).items():
        if (source := made.get(name)) and (tag := source.tag) and tag in delegated:
            dumped[tag].append(Dumped(source.partition, source.as_in_pytorch(tensor)))
    return Dump(dumped, lowered, is_of_twin)


def _lower(
    subject: Subject, target: Target, graph: GraphModule, example: Sample
) -> tuple[Lowering, dict[str, _Made], set[str | None]]:
    made: dict[str, _Made] = {}
    lowered: set[str | None] = set()
    partitions: list[object] = []
    usual_name = NodeVisitor.get_tensor_name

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
    with patch.object(NodeVisitor, "get_tensor_name", unique_name):
        options = subject.lowering_options()
        lowering.run(graph, example, spec, subject.recipe, lambda: subject.batch.family.log, note_tags, options)
    return lowering, made, lowered


def _dumping(spec: list[Any]) -> list[Any]:
    options = flatbuffer_to_option(spec[0].value)
    options.dump_intermediate_outputs = True
    return [replace(spec[0], value=option_to_flatbuffer(options)), *spec[1:]]


def _tensors_in(etdump: bytes, buffer: bytes) -> dict[str, torch.Tensor]:
    # It imports pandas, which only this batch should wait for.
    from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc

    tensors = {}
    for run in deserialize_from_etdump_flatcc(etdump).run_data:
        for event in filter(None, (each.debug_event for each in run.events or ())):
            if event.delegate_debug_id_str and (found := event.debug_entry.tensor) and math.prod(found.sizes):
                dtype = get_scalar_type(found.scalar_type)
                data = bytearray(buffer[found.offset : found.offset + math.prod(found.sizes) * dtype.itemsize])
                tensors[event.delegate_debug_id_str] = torch.frombuffer(data, dtype=dtype).reshape(found.sizes)
    return tensors
