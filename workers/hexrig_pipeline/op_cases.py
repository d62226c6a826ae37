"""A module that calls one ATen op, built from data."""

import difflib
from typing import Any

import torch

from hexrig_pipeline.graphs import Json

DEFAULT_INTEGER_RANGE = (0, 9)
# An op case must not be a way to reach files or the terminal.
FORBIDDEN_PARAMETERS = {"filename", "path"}
FORBIDDEN_OPS = {"_print", "from_file", "save", "warn"}


class OpError(Exception):
    """The op is unknown or not allowed."""


class _Slot:
    """Stands for a tensor among an op's arguments."""

    def __init__(self, constant: bool, position: int) -> None:
        self.constant = constant
        self.position = position


class OpModule(torch.nn.Module):
    def __init__(self, op: Any, args: list[Any], kwargs: dict[str, Any], weights: list[torch.Tensor]) -> None:
        super().__init__()
        self.op = op
        self.args = args
        self.kwargs = kwargs
        for position, weight in enumerate(weights):
            self.register_buffer(f"weight_{position}", weight)

    def forward(self, *inputs: torch.Tensor) -> Any:
        args = [self._filled(value, inputs) for value in self.args]
        return self.op(*args, **{name: self._filled(value, inputs) for name, value in self.kwargs.items()})

    def _filled(self, value: Any, inputs: tuple[torch.Tensor, ...]) -> Any:
        if isinstance(value, list):
            return [self._filled(item, inputs) for item in value]
        if isinstance(value, _Slot):
            return getattr(self, f"weight_{value.position}") if value.constant else inputs[value.position]
        return value


def op_case(definition: Json) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    op = _find_op(definition["op"])
    inputs: list[torch.Tensor] = []
    weights: list[torch.Tensor] = []

    def with_slots(value: Any) -> Any:
        if isinstance(value, list):
            return [with_slots(item) for item in value]
        if not isinstance(value, dict):
            return value
        tensors = weights if value.get("constant") else inputs
        tensors.append(_tensor(value))
        return _Slot(tensors is weights, len(tensors) - 1)

    args = with_slots(definition["args"])
    kwargs = {name: with_slots(value) for name, value in definition["kwargs"].items()}
    if isinstance(kwargs.get("dtype"), str):
        kwargs["dtype"] = _dtype(kwargs["dtype"])
    return OpModule(op, args, kwargs, weights).eval(), tuple(inputs)


def _find_op(full_name: str) -> Any:
    _, name, *overload = full_name.split(".")
    packet = getattr(torch.ops.aten, name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        names = {op.split("::")[1].split(".")[0] for op in torch._C._dispatch_get_all_op_names()}
        raise OpError(f"unknown op {full_name}; nearest: {', '.join(difflib.get_close_matches(name, names))}")
    overloads = packet.overloads()  # type: ignore[no-untyped-call]
    if overload and overload[0] not in overloads:
        raise OpError(f"aten.{name} has no overload {overload[0]}; it has {', '.join(overloads)}")
    parameters = {p.name for each in overloads for p in getattr(packet, each)._schema.arguments}
    if name in FORBIDDEN_OPS or parameters & FORBIDDEN_PARAMETERS:
        raise OpError(f"{full_name} is not an op on tensors, so an op case cannot use it")
    return getattr(packet, overload[0]) if overload else packet


def _dtype(name: str) -> torch.dtype:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise OpError(f"unknown dtype {name}")
    return dtype


def _tensor(spec: Json) -> torch.Tensor:
    dtype, shape = _dtype(spec["dtype"]), spec["shape"]
    if spec["values"] is not None:
        tensor = torch.tensor(spec["values"], dtype=dtype)
        return tensor if shape is None else tensor.reshape(shape)
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if not dtype.is_floating_point:
        low, high = spec["range"] or DEFAULT_INTEGER_RANGE
        return torch.randint(int(low), int(high) + 1, shape, dtype=dtype)
    if spec["range"]:
        return torch.empty(shape).uniform_(*spec["range"]).to(dtype)
    return torch.randn(shape).to(dtype)
