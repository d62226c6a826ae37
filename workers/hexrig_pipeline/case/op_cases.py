"""Builds an op case's module, which calls one ATen op on tensors or on other ops' results."""

import difflib
from typing import Any

import torch

from hexrig_pipeline.messages.definitions import Argument, OpCall, OpCase, TensorSpec

Tensors = tuple[torch.Tensor, ...]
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


class _Call:
    def __init__(self, op: Any, args: list[Any], kwargs: dict[str, Any], output: int | None, name: str | None) -> None:
        self.name = name
        self.op = op
        self.args = args
        self.kwargs = kwargs
        self.output = output


class OpModule(torch.nn.Module):
    """Calls an op case's op. It holds the constant tensors as weights, and takes the others as inputs."""

    def __init__(self, call: _Call, weights: list[torch.Tensor]) -> None:
        super().__init__()
        self.call = call
        for position, weight in enumerate(weights):
            setattr(self, f"weight_{position}", weight)

    def forward(self, *inputs: torch.Tensor) -> Any:
        """Calls the op, after any ops whose results are its arguments."""
        return self._value(self.call, inputs, {})

    def apply_op(self, op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Makes one call. A subclass can watch or change what it gives."""
        return op(*args, **kwargs)

    def _value(self, value: Any, inputs: Tensors, named: dict[str, Any]) -> Any:
        if isinstance(value, list):
            return [self._value(item, inputs, named) for item in value]
        if isinstance(value, _Slot):
            return getattr(self, f"weight_{value.position}") if value.constant else inputs[value.position]
        if not isinstance(value, _Call):
            return value
        if value.name in named:
            return named[value.name]
        args = self._value(value.args, inputs, named)
        kwargs = {name: self._value(item, inputs, named) for name, item in value.kwargs.items()}
        result = self.apply_op(value.op, args, kwargs)
        result = result if value.output is None else result[value.output]
        if value.name:
            named[value.name] = result
        return result


def op_case(definition: OpCase, kind: type[OpModule] = OpModule) -> tuple[OpModule, Tensors, Tensors]:
    """Builds the module, the inputs that verify it, and those that calibrate it."""
    inputs: list[tuple[torch.Tensor, TensorSpec]] = []
    weights: list[torch.Tensor] = []
    named: dict[str, Any] = {}

    def built(value: Argument, name: str = "") -> Any:
        if isinstance(value, list):
            return [built(item) for item in value]
        if not isinstance(value, dict):
            return _number(value)
        if not value["name"]:
            return operand(value, name)
        if value["name"] not in named:
            named[value["name"]] = operand(value, name)
        return named[value["name"]]

    def operand(value: TensorSpec | OpCall, name: str) -> _Slot | _Call:
        if "op" in value:
            return call(value, value["output"], value["name"])
        if value["constant"]:
            weights.append(_as_a_layer_holds_it(_tensor(value), name))
            return _Slot(True, len(weights) - 1)
        inputs.append((_tensor(value), value))
        return _Slot(False, len(inputs) - 1)

    def call(given: OpCase | OpCall, output: int | None, name: str | None) -> _Call:
        op = find_op(given["op"])
        names = _parameter_names(op)
        args = [built(item, names.get(at, "")) for at, item in enumerate(given["args"])]
        kwargs = {key: built(item, key) for key, item in given["kwargs"].items()}
        if isinstance(kwargs.get("dtype"), str):
            kwargs["dtype"] = _dtype(kwargs["dtype"])
        return _Call(op, args, kwargs, output, name)

    module = kind(call(definition, None, None), weights).eval()
    return module, tuple(tensor for tensor, _ in inputs), tuple(_for_calibration(*each) for each in inputs)


def _parameter_names(op: Any) -> dict[int, str]:
    schema = getattr(getattr(op, "default", op), "_schema", None)
    return dict(enumerate(parameter.name for parameter in schema.arguments)) if schema else {}


def _as_a_layer_holds_it(tensor: torch.Tensor, name: str) -> torch.Tensor:
    """Makes a weight a parameter or a buffer, as a layer of `torch.nn` would.

    Passes rely on that: folding a batch norm fails on a convolution whose weight is a buffer.
    """
    if tensor.is_floating_point() and not name.startswith("running_"):
        return torch.nn.Parameter(tensor, requires_grad=False)
    return torch.nn.Buffer(tensor)


def _for_calibration(tensor: torch.Tensor, spec: TensorSpec) -> torch.Tensor:
    bounds = spec["calibration_range"]
    return _tensor(spec | {"range": bounds, "values": None}) if bounds else tensor


def _number(value: Any) -> Any:
    """Turns "inf", "-inf" and "nan" into numbers. JSON lacks them, so a case writes them as text."""
    if isinstance(value, list):
        return [_number(item) for item in value]
    return float(value) if value in ("inf", "-inf", "nan") else value


def find_op(full_name: str) -> Any:
    """Gives the op or the overload that a name such as `aten.mul.Tensor` means, or raises OpError."""
    _, name, *overload = full_name.split(".")
    packet = getattr(torch.ops.aten, name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        names = {op.split("::")[1].split(".")[0] for op in torch._C._dispatch_get_all_op_names()}
        raise OpError(f"unknown op {full_name}; nearest: {', '.join(difflib.get_close_matches(name, names))}")
    overloads = packet.overloads()  # type: ignore[no-untyped-call]
    if overload and overload[0] not in overloads:
        raise OpError(f"aten.{name} has no overload {overload[0]}; it has {', '.join(overloads)}")
    schemas = [getattr(packet, each)._schema for each in overloads]
    texts = {p.name for schema in schemas for p in schema.arguments if "str" in str(p.type)}
    gives_tensors = any("Tensor" in str(result.type) for schema in schemas for result in schema.returns)
    if name in FORBIDDEN_OPS or texts & FORBIDDEN_PARAMETERS or not gives_tensors:
        raise OpError(f"{full_name} is not an op on tensors, so an op case cannot use it")
    return getattr(packet, overload[0]) if overload else packet


def _dtype(name: str) -> torch.dtype:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise OpError(f"unknown dtype {name}")
    return dtype


def _tensor(spec: TensorSpec) -> torch.Tensor:
    dtype, shape = _dtype(spec["dtype"]), spec["shape"]
    if spec["values"] is not None:
        tensor = torch.tensor(_number(spec["values"]), dtype=dtype)
        return tensor if shape is None else tensor.reshape(shape)
    assert shape is not None, "a tensor has a shape or values"
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if (step := spec["step"]) and spec["range"]:
        low, high = spec["range"]
        values: torch.Tensor = low + step * torch.randint(int(round((high - low) / step, 6)) + 1, shape)
        return values.to(dtype)
    if not dtype.is_floating_point:
        low, high = spec["range"] or DEFAULT_INTEGER_RANGE
        return torch.randint(int(low), int(high) + 1, shape, dtype=dtype)
    if spec["range"]:
        return torch.empty(shape).uniform_(*spec["range"]).to(dtype)
    return torch.randn(shape).to(dtype)
