"""Measures how far each node's value is off on the HTP: in all, and by that node alone."""

from typing import Any

import torch
from torch.fx import Node
from torch.utils import _pytree as pytree

from hexrig_pipeline.messages.studies import NodeError
from hexrig_pipeline.study.counterparts import Counterparts, batch_norm_after, tag_of
from hexrig_pipeline.study.distances import FP16_MAX, as_stored, distance
from hexrig_pipeline.study.dump_legend import Dump, Dumped
from hexrig_pipeline.study.recording import Recorder, Studied, Values, values_of

# A tensor counts as the next node's only if it is clearly nearer to that than to its own.
FOLDED_NOISE_RATIO = 0.25


def htp_errors(counterparts: Counterparts, studied: Studied, dump: Dump, is_fp16: bool) -> dict[str, NodeError]:
    """Compares each tensor of the HTP with the reference's, and with PyTorch's on the HTP's own inputs."""
    on_htp_values = _OnHtpValues(counterparts, values_of(counterparts.reference, studied), dump, is_fp16)
    on_htp_values.record(studied)
    return on_htp_values.errors


class _OnHtpValues(Recorder):
    """Runs the reference, but goes on from the HTP's value wherever there is one. So no error is counted twice."""

    def __init__(self, counterparts: Counterparts, references: Values, dump: Dump, is_fp16: bool) -> None:
        super().__init__(counterparts.reference)
        self._counterparts = counterparts
        self._references = references
        self._dumped = dict(dump.tensors)
        self._lowered = dump.lowered
        self._is_fp16 = is_fp16
        self._originals = {node.name: node for node in counterparts.original.graph.nodes}
        self.errors: dict[str, NodeError] = {}

    def fetch_args_kwargs_from_env(self, n: Node) -> Any:
        """Rounds an op's operands as the HTP got them, so that the cost of half precision is not the op's error."""
        operands = super().fetch_args_kwargs_from_env(n)
        is_in_place = getattr(getattr(n.target, "_schema", None), "is_mutable", False)
        is_on_htp = any(each.partition is not None for each in self._dumped.get(tag_of(n) or "", ()))
        is_rounded = self._is_fp16 and is_on_htp and not is_in_place
        return pytree.tree_map_only(torch.Tensor, _in_half, operands) if is_rounded else operands

    def replaced(self, node: Node, value: Any) -> Any:
        name = tag_of(node)
        if name is None or not isinstance(value, torch.Tensor):
            return value
        encoding = self._counterparts.encoding(name)
        expected = as_stored(value, encoding)
        candidates = [
            # A CPU kernel's value is quantized only by the next op.
            Dumped(
                each.partition,
                as_stored(each.values, encoding if each.partition is None else None).reshape(value.shape),
            )
            for each in self._dumped.get(name, ())
            if each.values.numel() == value.numel()
        ]
        if not candidates:
            return value
        best = min(reversed(candidates), key=lambda each: distance(expected, each.values)["noise"])
        if successor := self._folded_successor(name, best):
            self._dumped[successor] = candidates
            self._counterparts.note_fold(successor, into=name)
            return value
        total, own = distance(self._reference(name), best.values), distance(expected, best.values)
        where: NodeError = {"on_cpu": True} if best.partition is None else {"partition": best.partition}
        self.errors[name] = where | {"total": total, "own": own}
        return best.values.to(value.dtype, memory_format=torch.contiguous_format, copy=True)

    def _reference(self, name: str) -> torch.Tensor:
        return as_stored(self._references[self._counterparts.by_name[name].name], self._counterparts.encoding(name))

    def _folded_successor(self, name: str, dumped: Dumped) -> str | None:
        """Names the later node whose value this tensor holds, if lowering folded that node into this one."""
        original, by_name = self._originals[name], self._counterparts.by_name
        # Decided by the graph, since a wrong tensor is near to neither value.
        if (norm := batch_norm_after(original, self._lowered)) and norm.name in by_name and len(original.users) == 1:
            return norm.name
        users = [user.name for user in original.users]
        if len(users) != 1 or users[0] in self._lowered or users[0] not in by_name:
            return None
        if by_name[users[0]].name not in self._references:
            return None
        own, next_one = self._reference(name), self._reference(users[0])
        if own.shape != next_one.shape:
            return None
        from_own, from_next = (distance(each, dumped.values)["noise"] for each in (own, next_one))
        return users[0] if from_next < from_own * FOLDED_NOISE_RATIO else None


def _in_half(value: torch.Tensor) -> torch.Tensor:
    if value.dtype != torch.float32:
        return value
    return torch.where(value.abs() < FP16_MAX, value.half().float(), value)
