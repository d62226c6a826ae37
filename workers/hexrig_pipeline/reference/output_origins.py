"""Traces each output of a reference graph back to its encoding, and to the tensors that decide it.

An index or a comparison cannot be judged by itself, since a near-tie may go either way.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from hexrig_pipeline.case.graphs import arguments, op_name, quantization_of
from hexrig_pipeline.messages.observations import Comparison, Operand, Reference
from hexrig_pipeline.messages.tensors import Quantization, Tensor

CASTS = {"to", "_to_copy", "type_as", "clone", "contiguous", "alias", "detach", "lift_fresh_copy"}
RESHAPES = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "_unsafe_view"}
REQUANTIZES = {"quantize_per_tensor", "dequantize_per_tensor"}
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "less", "greater", "less_equal", "greater_equal"}
# These jump where their argument crosses the value that is given here.
BREAKPOINTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "floor": torch.round,
    "ceil": torch.round,
    "trunc": torch.round,
    "round": lambda values: values.floor() + 0.5,
    "sign": torch.zeros_like,
}
ELEMENTWISE = {
    *("where", "masked_fill", "add", "sub", "mul", "neg"),
    *("logical_not", "logical_and", "logical_or", "logical_xor"),
    *("bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor", "__and__", "__or__", "__xor__"),
}
INDEX_OPS = {"argmax", "argmin", "argsort"}
VALUE_AND_INDEX_OPS = {"max", "min", "topk", "sort", "kthvalue", "median", "cummax", "cummin"}
POOLED_DIMS = {
    **{f"max_pool{rank}d_with_indices": rank for rank in (1, 2, 3)},
    **{f"adaptive_max_pool{rank}d": rank for rank in (1, 2, 3)},
}

Values = dict[Node, Any]
Store = Callable[[torch.Tensor], Tensor]


def short_name(node: Node) -> str:
    """Gives an op's bare name: `mul` for `aten.mul.Tensor` and for `aten.mul_.Tensor`."""
    parts = op_name(node).split(".") if node.op == "call_function" else [node.op]
    name = parts[1] if len(parts) > 1 else parts[0]
    return name if name.startswith("__") else name.rstrip("_")


def _before(node: Node, skipped: set[str]) -> Node:
    while short_name(node) in skipped:
        node = node.all_input_nodes[0]
    return node


def producer(node: Node) -> str:
    """Names the op that computes a node's value, looking past quantizing and `getitem`; or gives `input`."""
    origin = _before(node, REQUANTIZES | {"getitem"})
    return op_name(origin) if origin.op == "call_function" else "input"


def encoding(node: Any) -> Quantization | None:
    """Gives the per-tensor quantization that a node's value was dequantized from, if any."""
    if not isinstance(node, Node):
        return None
    origin = _before(node, RESHAPES | CASTS)
    if short_name(origin) != "dequantize_per_tensor":
        return None
    named = arguments(origin)
    return None if isinstance(named["scale"], Node) or not 0 < named["scale"] < float("inf") else quantization_of(named)


class Origins:
    """Finds the nodes that decide one output. `needed` are those whose values `describe` must be given."""

    def __init__(self, output: Node) -> None:
        origin = _before(output, CASTS | RESHAPES | REQUANTIZES)
        self._origin = origin
        self._selector = _selector(origin)
        self._deciders = _deciders(origin)
        self._integer_op = origin if _is_integer_op(origin, output) else None
        readers = [self._selector, self._integer_op, *self._deciders]
        self.needed = {source for reader in readers if reader for source in reader.all_input_nodes}
        if self.needed:
            self.needed.add(origin)

    def describe(self, reference: Reference, values: Values, store: Store) -> None:
        """Adds to the reference the comparisons, the selection or the integer op behind it, with their operands."""

        def operand(source: Any, value: torch.Tensor | None = None) -> Operand:
            known = values[source] if isinstance(source, Node) else source
            tensor = torch.as_tensor(known) if value is None else value
            return {"values": store(tensor), "quantization": encoding(source)}

        def comparison(node: Node) -> Comparison:
            left = node.all_input_nodes[0]
            nearest_jump = BREAKPOINTS.get(short_name(node))
            right = operand(None, nearest_jump(values[left])) if nearest_jump else operand(node.args[1])
            return {"left": operand(left), "right": right, "shape": list(values[self._origin].shape)}

        reference["comparisons"] = [comparison(node) for node in self._deciders]
        if node := self._selector:
            source, dim = _selected_from(node, values[node.all_input_nodes[0]])
            others = [*source.shape[:dim], *source.shape[dim + 1 :]]
            length = values[self._origin].numel() // max(1, torch.Size(others).numel())
            reference["selection"] = {
                "source": operand(node.args[0], source),
                "dim": dim,
                "shape": [*others[:dim], length, *others[dim:]],
                "distinct": short_name(node) in ("topk", "sort", "argsort"),
            }
        if node := self._integer_op:
            left, right = map(operand, node.args[:2])
            reference["integer_op"] = {
                "op": "mul" if short_name(node) == "mul" else "add",
                "left": left,
                "right": right,
            }


def _selector(origin: Node) -> Node | None:
    if short_name(origin) in INDEX_OPS:
        return origin
    if short_name(origin) == "getitem" and origin.args[1] == 1:
        source = origin.all_input_nodes[0]
        if short_name(source) in VALUE_AND_INDEX_OPS | set(POOLED_DIMS):
            return source
    return None


def _selected_from(selector: Node, source: torch.Tensor) -> tuple[torch.Tensor, int]:
    if pooled := POOLED_DIMS.get(short_name(selector)):
        return source.flatten(-pooled), source.dim() - pooled
    dim = arguments(selector).get("dim")
    return (source.flatten(), 0) if dim is None or source.dim() == 0 else (source, dim % source.dim())


def _deciders(origin: Node) -> list[Node]:
    """Finds the comparisons and roundings from which only elementwise ops lead to `origin`."""
    found, seen, waiting = [], set(), [origin]
    while waiting:
        node = _before(waiting.pop(), CASTS | REQUANTIZES)
        if node in seen:
            continue
        seen.add(node)
        if short_name(node) in COMPARISONS or short_name(node) in BREAKPOINTS:
            found.append(node)
        elif short_name(node) in ELEMENTWISE:
            waiting += node.all_input_nodes
    return found


def _is_integer_op(origin: Node, output: Node) -> bool:
    return (
        short_name(origin) in ("mul", "add")
        and arguments(origin).get("alpha", 1) == 1
        and all(encoding(node) for node in (output, *origin.args[:2]))
    )
