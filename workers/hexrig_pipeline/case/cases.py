"""Turns a case's definition into a module and its samples."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram

from hexrig_pipeline.case.case_file import CaseError, function_of, import_source, optional_function_of, seeded
from hexrig_pipeline.case.inference_mode import for_inference
from hexrig_pipeline.case.metric import Metric, metric_of
from hexrig_pipeline.case.op_cases import op_case
from hexrig_pipeline.case.samples import Sample, SampleReader, TensorInputs, copied
from hexrig_pipeline.case.scripted_cases import ScriptedCase, has_script, scripted_case
from hexrig_pipeline.messages.definitions import OpCase, SourceCase

__all__ = ["Case", "CaseError", "Sample", "TensorInputs", "copied", "load_case"]


@dataclass(frozen=True)
class Case:
    """A loaded case: its module, the samples that verify and calibrate it, and its case file's hooks."""

    module: torch.nn.Module
    samples: Sequence[Sample]
    calibration: Sequence[Sample]
    quantizer: Callable[[Any], Any] | None = None
    """Given the recipe's quantizer, it gives the one to use."""
    lowering_options: Callable[[], dict[str, Any]] | None = None
    dynamic_shapes: Any = None
    metric: Metric | None = None
    program: ExportedProgram | None = None
    """An uploaded program, if it takes its tensors in a row and so can be lowered as it is."""
    traced_with: Sample | None = None
    """The inputs to export with, if not the first sample."""
    adjustments: tuple[str, ...] = ()
    """A sentence for each thing that loading changed."""

    @property
    def example(self) -> Sample:
        """Gives the inputs to export with."""
        return self.traced_with or self.samples[0]

    def first_answer(self) -> Any:
        """Runs a fresh copy of the module on the first sample."""
        with torch.no_grad():
            return copy.deepcopy(self.module)(*copied(self.samples[0]))


def load_case(definition: OpCase | SourceCase) -> Case | ScriptedCase:
    """Builds an op case, or runs a case file, with the random generators seeded so that it comes out the same."""
    if "op" in definition:
        module, inputs, calibration_inputs = seeded(partial(op_case, definition))
        return Case(module, [inputs], [calibration_inputs])

    file = import_source(definition["source"], f"{definition['id']}.py")
    module = seeded(function_of(file, "Model"))
    if isinstance(module, Mapping) or has_script(file):
        return scripted_case(file, definition["source"], module)
    if not isinstance(module, torch.nn.Module):
        raise CaseError(f"Model() must give a torch.nn.Module, or a dict of them, not {type(module).__name__}")
    reader = SampleReader(module)
    calibration = samples = reader.read("inputs", function_of(file, "inputs"))
    adjustments = list(reader.adjustments())
    if hasattr(file, "calibration"):
        calibration = reader.read("calibration", function_of(file, "calibration"))

    dynamic_shapes = function_of(file, "dynamic_shapes")() if hasattr(file, "dynamic_shapes") else None
    module = for_inference(module, reader.first, adjustments.append)
    if not reader.first.is_flat:
        if dynamic_shapes:
            raise CaseError(
                "with dynamic_shapes(), each of the module's arguments must be a tensor that has a position"
            )
        module = TensorInputs(module, reader.first)
    return Case(
        module,
        samples,
        calibration,
        quantizer=optional_function_of(file, "quantizer"),
        lowering_options=optional_function_of(file, "lowering_options"),
        dynamic_shapes=dynamic_shapes,
        metric=metric_of(file, definition["source"], len(samples)),
        adjustments=tuple(adjustments),
    )
