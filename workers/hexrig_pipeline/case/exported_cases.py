"""Loads a case from an uploaded `torch.export` archive and its arrays."""

from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.arrays import Port, read_samples
from hexrig_pipeline.case.cases import Case, CaseError
from hexrig_pipeline.messages.definitions import ExportedCase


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
    try:
        with (artifacts / definition["pt2"]["digest"]).open("rb") as file:
            program = torch.export.load(file)
    except Exception as error:
        raise CaseError(f"pt2: torch {torch.__version__} can't load it: {error}") from error

    placeholders = program.graph.find_nodes(op="placeholder")
    kinds = [spec.kind.name for spec in program.graph_signature.input_specs]
    values = {n.name: n.meta.get("val") for n, kind in zip(placeholders, kinds, strict=True) if kind == "USER_INPUT"}
    ports = [
        Port(name, value.dtype, tuple(size if isinstance(size, int) else None for size in value.shape))
        for name, value in values.items()
        if isinstance(value, torch.Tensor)
    ]
    fixed = {at: value for at, value in enumerate(values.values()) if not isinstance(value, torch.Tensor)}

    samples = calibration = read_samples(artifacts / definition["inputs"]["digest"], ports, "inputs")
    if blob := definition["calibration"]:
        calibration = read_samples(artifacts / blob["digest"], ports, "calibration")
    shapes, calibration_shapes = ([list(tensor.shape) for tensor in each[0]] for each in (samples, calibration))
    if shapes != calibration_shapes:
        raise CaseError(f"calibration: its shapes are {calibration_shapes}, but those of the inputs are {shapes}")
    return Case(_FlatInputs(program, fixed, len(values)), samples, calibration)
