"""Loads a case from an uploaded `torch.export` archive, its arrays and its hooks."""

from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.arrays import Port, read_samples
from hexrig_pipeline.case.case_file import CaseError, import_source, optional_function_of
from hexrig_pipeline.case.cases import Case
from hexrig_pipeline.case.metric import metric_of
from hexrig_pipeline.case.samples import Sample, fixed_arguments_sentence
from hexrig_pipeline.messages.definitions import ExportedCase
from hexrig_pipeline.process.layouts import laid_out

# torch traces a dynamic dim as at least this, and still lets it be 0 or 1.
LEAST_TRACED_SIZE = 2


class _FlatInputs(torch.nn.Module):
    """Takes a program's tensors in a row, whether it was exported with arguments, keywords or containers."""

    def __init__(self, program: ExportedProgram, fixed: dict[int, Any], count: int) -> None:
        super().__init__()
        self.inner = program.module(check_guards=False)
        self.structure = program.call_spec.in_spec
        self.fixed = fixed
        self.count = count

    def forward(self, *tensors: torch.Tensor) -> Any:
        remaining = list(tensors)
        leaves = [self.fixed[at] if at in self.fixed else remaining.pop(0) for at in range(self.count)]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return self.inner(*args, **kwargs)


def load_exported(definition: ExportedCase, artifacts: Path) -> Case:
    """Loads the exported program, and reads its samples from the archives in the folder `artifacts`."""
    # The hooks come first, since they may register the dataclasses that the program names.
    source = definition["hooks"] or ""
    hooks = import_source(source, f"{definition['id']}.py")
    program = _load(artifacts / definition["pt2"]["digest"])
    placeholders = program.graph.find_nodes(op="placeholder")
    kinds = [spec.kind.name for spec in program.graph_signature.input_specs]
    values = {n.name: n.meta.get("val") for n, kind in zip(placeholders, kinds, strict=True) if kind == "USER_INPUT"}
    tensors = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
    fixed = {at: _as_traced(value) for at, (name, value) in enumerate(values.items()) if name not in tensors}
    adjustments = [fixed_arguments_sentence(fixed.values())] if fixed else []
    ports = [_port(name, value, program) for name, value in tensors.items()]

    samples = read_samples(artifacts / definition["inputs"]["digest"], ports, "inputs", adjustments.append)
    calibration = samples
    if blob := definition["calibration"]:
        calibration = read_samples(artifacts / blob["digest"], ports, "calibration", adjustments.append)

    dims = tuple(_dynamic_dims(port) for port in ports)
    is_flat = not fixed and program.call_spec.in_spec == pytree.tree_structure((tuple(tensors.values()), {}))
    return Case(
        _FlatInputs(program, fixed, len(values)),
        samples,
        calibration,
        quantizer=optional_function_of(hooks, "quantizer"),
        metric=metric_of(hooks, source, len(samples)),
        dynamic_shapes=dims if any(dims) else None,
        program=program if is_flat else None,
        traced_with=_example(list(tensors.values()), ports) if any(dims) else None,
        adjustments=tuple(adjustments),
    )


def _load(path: Path) -> ExportedProgram:
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise CaseError(f"pt2: torch {torch.__version__} can't load it: {_first_error(path) or error}") from error


def _first_error(path: Path) -> BaseException | None:
    """Gives the error with which loading began to fail. `torch.export.load` only logs it, and tries an older format."""
    try:
        from torch.export.pt2_archive._package import load_pt2

        with path.open("rb") as file:
            load_pt2(file)
    except RuntimeError as error:
        first: BaseException = error
        while first.__cause__:
            first = first.__cause__
        return first
    except Exception:  # noqa: BLE001 - torch passes any other on itself
        return None
    return None


def _as_traced(value: Any) -> Any:
    """Gives the number that a symbolic one had when the model was exported, and any other value as it is."""
    return value.node.hint if isinstance(value, torch.SymInt) else value


def _port(name: str, value: torch.Tensor, program: ExportedProgram) -> Port:
    sizes = tuple(_allowed_sizes(size, program) for size in value.shape)
    strides = [_as_traced(stride) for stride in value.stride()]
    # A dim that was expanded has the stride 0, which says nothing of its place.
    order = sorted(range(value.dim()), key=lambda dim: -strides[dim]) if all(strides) else None
    return Port(name, value.dtype, sizes, order)


def _allowed_sizes(size: Any, program: ExportedProgram) -> int | range:
    if isinstance(size, int) or size.node.expr.is_number:
        return int(size)
    bounds = program.range_constraints.get(size.node.expr) or size.node.shape_env.bound_sympy(size.node.expr)
    least = int(bounds.lower) if bounds.lower > LEAST_TRACED_SIZE else 0
    return range(least, int(bounds.upper) + 1 if bounds.upper.is_Integer else Port.NO_LIMIT)


def _dynamic_dims(port: Port) -> dict[int, Any] | None:
    """Says which of an input's dims are dynamic, for exporting the program's module again, as quantizing needs."""
    dims = {
        dim: Dim.DYNAMIC(min=size.start or None, max=None if size.stop == Port.NO_LIMIT else size[-1])
        for dim, size in enumerate(port.shape)
        if isinstance(size, range)
    }
    return dims or None


def _example(values: list[torch.Tensor], ports: list[Port]) -> Sample:
    """Makes inputs of the shapes that the model was exported with. A sample's dim of 1 would be traced as fixed."""
    zeros = (torch.zeros([*map(_as_traced, value.shape)], dtype=value.dtype) for value in values)
    return tuple(laid_out(tensor, port.dim_order) for tensor, port in zip(zeros, ports, strict=True))
