"""Writes an op case as a case file that draws the same tensors."""

from keyword import iskeyword
from typing import Any

from hexrig.case import OpCall, OpCase, TensorSpec
from hexrig.triage.tensor_text import number

DEFAULT_INTEGER_RANGE = (0, 9)
# A layer holds these as buffers, which passes rely on. The place of each among the arguments of these ops.
RUNNING_STATISTICS = {"batch_norm": (3, 4), "instance_norm": (3, 4)}


def op_case_text(case: OpCase) -> str:
    """Writes a case file that draws the op case's tensors in the pipeline's order, and calls its op."""
    writer = _Writer()
    call = writer.call(OpCall(op=case.op, args=case.args, kwargs=case.kwargs))
    names = [name for name, _ in writer.inputs]
    lines = ["import torch", "", *writer.draws]
    calibration = [
        _drawn(spec, spec.calibration_range) if spec.calibration_range else name for name, spec in writer.inputs
    ]
    if calibration != names:
        lines.append(f"CALIBRATION = ({''.join(f'{each}, ' for each in calibration)})")
        lines += ["", "", "def calibration():", "    return CALIBRATION"]
    lines += ["", "", "class Model(torch.nn.Module):"]
    if writer.weights:
        lines += ["    def __init__(self):", "        super().__init__()", *writer.weights, ""]
    lines += [f"    def forward({', '.join(['self', *map(str.lower, names)])}):", f"        return {call}"]
    lines += ["", "", "def inputs():", f"    return ({''.join(f'{name}, ' for name in names).rstrip()})", ""]
    return "\n".join(lines)


class _Writer:
    def __init__(self) -> None:
        self.draws: list[str] = []
        """In the order in which the pipeline draws them."""
        self.inputs: list[tuple[str, TensorSpec]] = []
        self.weights: list[str] = []
        self._named: dict[str, str] = {}

    def call(self, call: OpCall) -> str:
        buffers = next((places for name, places in RUNNING_STATISTICS.items() if name in call.op), ())
        arguments = [self._value(value, at in buffers) for at, value in enumerate(call.args)]
        for name, value in call.kwargs.items():
            is_dtype = name == "dtype" and isinstance(value, str) and value.isidentifier()
            text = f"torch.{value}" if is_dtype else self._value(value, name.startswith("running_"))
            is_plain = name.isidentifier() and not iskeyword(name)
            arguments.append(f"{name}={text}" if is_plain else f"**{{{name!r}: {text}}}")
        return f"torch.ops.{call.op}({', '.join(arguments)})" + ("" if call.output is None else f"[{call.output}]")

    def _value(self, value: Any, is_buffer: bool = False) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(self._value, value))}]"
        if not isinstance(value, TensorSpec | OpCall):
            return _plain(value)
        if value.name in self._named:
            return self._named[value.name]
        text = self.call(value) if isinstance(value, OpCall) else self._tensor(value, is_buffer)
        if not value.name:
            return text
        variable = self._named[value.name] = f"y{len(self._named)}" if isinstance(value, OpCall) else text
        return text if variable == text else f"({variable} := {text})"

    def _tensor(self, value: TensorSpec, is_buffer: bool) -> str:
        name = f"WEIGHT_{len(self.weights)}" if value.constant else f"X{len(self.inputs)}"
        self.draws.append(f"{name} = {_drawn(value, value.range) if value.values is None else _given(value)}")
        if not value.constant:
            self.inputs.append((name, value))
            return name.lower()
        is_parameter = "float" in value.dtype and not is_buffer
        holder = f"Parameter({name}, requires_grad=False)" if is_parameter else f"Buffer({name})"
        self.weights.append(f"        self.{name.lower()} = torch.nn.{holder}")
        return f"self.{name.lower()}"


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_plain, value))}]"
    return number(float(value)) if value in ("inf", "-inf", "nan") else repr(value)


def _given(spec: TensorSpec) -> str:
    text = f"torch.tensor({_plain(spec.values)}, dtype=torch.{spec.dtype})"
    return text if spec.shape is None else f"{text}.reshape({list(spec.shape)})"


def _drawn(spec: TensorSpec, bounds: tuple[float, float] | None) -> str:
    shape, cast = list(spec.shape or ()), "" if spec.dtype == "float32" else f".to(torch.{spec.dtype})"
    if spec.dtype == "bool":
        return f"torch.rand({shape}) < 0.5"
    if spec.step and bounds:
        count = int(round((bounds[1] - bounds[0]) / spec.step, 6)) + 1
        return f"({bounds[0]} + {spec.step} * torch.randint({count}, {shape})){cast}"
    if "float" not in spec.dtype:
        low, high = bounds or DEFAULT_INTEGER_RANGE
        return f"torch.randint({int(low)}, {int(high) + 1}, {shape}, dtype=torch.{spec.dtype})"
    return f"torch.empty({shape}).uniform_({bounds[0]}, {bounds[1]}){cast}" if bounds else f"torch.randn({shape}){cast}"
