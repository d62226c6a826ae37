"""Reads a tensor dump, the emulator's or a phone's, and gives each tensor in PyTorch's layout and scale."""

import json
import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import asdict, dataclass, field

import torch

from hexrig_pipeline.qnn import backend


@dataclass(frozen=True)
class Dumped:
    """A tensor that the run computed, with its partition. One from an op on the CPU has none."""

    partition: int | None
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
class Entry:
    """The node that a tensor came from, and how the HTP stores that tensor."""

    tag: str
    partition: int | None = None
    axis_order: list[int] = field(default_factory=list)
    scale: float | None = None
    zero_point: int = 0

    def as_in_pytorch(self, tensor: torch.Tensor) -> torch.Tensor:
        """Undoes the HTP's layout and quantization."""
        if len(order := self.axis_order) == tensor.dim() > 1:
            tensor = tensor.permute([order.index(dim) for dim in range(len(order))])
        if self.scale is not None and tensor.element_size() < 4 and tensor.dtype != torch.bool:
            tensor = (tensor.float() - self.zero_point) * self.scale
        return tensor


@dataclass(frozen=True)
class Legend:
    """All that it takes to read a program's dump, in a process that did not lower it."""

    entries: dict[str, Entry]
    """By the tensor's name in QNN, or for an op on the CPU by the number of its instruction."""
    lowered: list[str | None]
    is_of_twin: bool
    content_digest: str | None
    """Of the case that was lowered."""

    @classmethod
    def parse(cls, text: bytes) -> "Legend":
        """Reads a legend that was stored as JSON."""
        fields = json.loads(text)
        return cls(**fields | {"entries": {name: Entry(**each) for name, each in fields["entries"].items()}})

    def as_json(self) -> bytes:
        """Gives the text that `parse` reads."""
        return json.dumps(asdict(self)).encode()

    def read(self, etdump: bytes, intermediates: bytes) -> Dump:
        """Gives the tensors of a run's two files."""
        dumped = defaultdict(list)
        for name, tensor in _tensors_in(etdump, intermediates, self.entries).items() if self.entries else ():
            entry = self.entries[name]
            dumped[entry.tag].append(Dumped(entry.partition, entry.as_in_pytorch(tensor)))
        return Dump(dumped, set(self.lowered), self.is_of_twin)


def _tensors_in(etdump: bytes, buffer: bytes, wanted: Container[str]) -> dict[str, torch.Tensor]:
    # It imports pandas, which only this batch should wait for.

    tensors = {}
    for run in backend.deserialize_from_etdump_flatcc(etdump).run_data:
        for event in filter(None, (each.debug_event for each in run.events or ())):
            name, found = event.delegate_debug_id_str or str(event.instruction_id), event.debug_entry.tensor
            if name in wanted and found and math.prod(found.sizes):
                dtype = backend.get_scalar_type(found.scalar_type)
                data = bytearray(buffer[found.offset : found.offset + math.prod(found.sizes) * dtype.itemsize])
                elements = torch.frombuffer(data, dtype=dtype)
                is_qnns = bool(event.delegate_debug_id_str)
                tensors[name] = (
                    elements.reshape(found.sizes) if is_qnns else elements.as_strided(found.sizes, found.strides)
                )
    return tensors
