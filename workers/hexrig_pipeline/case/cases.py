"""Turns a case's definition into a module and its samples."""

import linecache
import random
import reprlib
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.inference_mode import for_inference
from hexrig_pipeline.case.op_cases import op_case
from hexrig_pipeline.case.own_modules import make_importable, place_of
from hexrig_pipeline.messages.definitions import OpCase, SourceCase
from hexrig_pipeline.process.layouts import is_dense

Sample = tuple[torch.Tensor, ...]
CASE_MODULE = "hexrig_case"


class CaseError(Exception):
    """The case breaks the form of a case file."""


@dataclass(frozen=True)
class Case:
    """A loaded case: its module, the samples that verify and calibrate it, and its case file's hooks."""

    module: torch.nn.Module
    samples: list[Sample]
    calibration: list[Sample]
    quantizer: Callable[[Any], Any] | None = None
    """Given the recipe's quantizer, it gives the one to use."""
    lowering_options: Callable[[], dict[str, Any]] | None = None
    dynamic_shapes: Any = None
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

    @property
    def can_share_lowering(self) -> bool:
        """Whether one lowering may serve several targets. A case's own hooks may look at the SoC or the SDK."""
        return not (self.quantizer or self.lowering_options or self.dynamic_shapes)


class TensorInputs(torch.nn.Module):
    """Takes a module's tensor arguments in a row, and holds the others: the runner passes only tensors."""

    def __init__(self, inner: torch.nn.Module, arguments: tuple[Any, ...]) -> None:
        super().__init__()
        self.inner = inner
        leaves, self.structure = pytree.tree_flatten(arguments)
        self.fixed = {at: leaf for at, leaf in enumerate(leaves) if not isinstance(leaf, torch.Tensor)}
        self.count = len(leaves)

    def forward(self, *tensors: torch.Tensor) -> Any:
        """Calls the module with each tensor in its place among the held arguments."""
        remaining = list(tensors)
        leaves = [self.fixed[at] if at in self.fixed else remaining.pop(0) for at in range(self.count)]
        return self.inner(*pytree.tree_unflatten(leaves, self.structure))


def load_case(definition: OpCase | SourceCase) -> Case:
    """Builds an op case, or runs a case file, with the random generators seeded so that it comes out the same."""
    if "op" in definition:
        module, inputs, calibration_inputs = _seeded(partial(op_case, definition))
        return Case(module, [inputs], [calibration_inputs])

    file = _seeded(partial(_import, definition["source"], f"{definition['id']}.py"))
    module = _seeded(_function(file, "Model"))
    if not isinstance(module, torch.nn.Module):
        raise CaseError(f"Model() must give a torch.nn.Module, not {type(module).__name__}")
    samples = _samples(file, "inputs")
    calibration = _samples(file, "calibration") if hasattr(file, "calibration") else samples

    first = samples[0]
    for sample in (*samples, *calibration):
        if _form(sample) != _form(first):
            raise CaseError(f"all samples must have one form, but {_form(sample)} is not {_form(first)}")
    dynamic_shapes = _function(file, "dynamic_shapes")() if hasattr(file, "dynamic_shapes") else None
    adjustments = list(_adjustments_of_inputs(samples))
    module = for_inference(module, first, adjustments.append)
    if not all(isinstance(argument, torch.Tensor) for argument in first):
        if dynamic_shapes:
            raise CaseError("with dynamic_shapes(), each of the module's arguments must be a tensor")
        module = TensorInputs(module, first)
    return Case(
        module,
        [_tensors(sample) for sample in samples],
        [_tensors(sample) for sample in calibration],
        quantizer=_optional_function(file, "quantizer"),
        lowering_options=_optional_function(file, "lowering_options"),
        dynamic_shapes=dynamic_shapes,
        adjustments=tuple(adjustments),
    )


def _adjustments_of_inputs(samples: list[tuple[Any, ...]]) -> Iterator[str]:
    leaves = pytree.tree_leaves(samples[0])
    if fixed := [leaf for leaf in leaves if not isinstance(leaf, torch.Tensor)]:
        yield fixed_arguments_sentence(fixed)
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if len(set(map(id, tensors))) < len(tensors):
        yield "One tensor is given as several inputs, which export would merge, so hexrig gave each a copy of its own."
    columns = zip(*(filter(torch.is_tensor, pytree.tree_leaves(sample)) for sample in samples), strict=True)
    for at, column in enumerate(columns):
        if not all(map(is_dense, column)):
            yield f"Input {at} is not dense in memory, which ExecuTorch's runtime refuses, so hexrig ran a dense copy."


def fixed_arguments_sentence(values: Iterable[object]) -> str:
    """Words the adjustment for a module's arguments that are not tensors."""
    return (
        f"The arguments that are not tensors ({reprlib.repr(list(values))[1:-1]}) became constants of the program,"
        " since a phone's runner passes only tensors."
    )


def _seeded(function: Callable[[], Any]) -> Any:
    torch.manual_seed(0)
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    return function()


def _import(source: str, file_name: str) -> types.ModuleType:
    # Tracebacks and torch.export both look the source up by its file's name.
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    file = sys.modules[CASE_MODULE] = types.ModuleType(CASE_MODULE)
    file.__file__ = place_of(file_name)
    make_importable()
    exec(compile(source, file_name, "exec", dont_inherit=True), vars(file))
    return file


def _function(file: types.ModuleType, name: str) -> Callable[[], Any]:
    function: Callable[[], Any] | None = getattr(file, name, None)
    if not callable(function):
        raise CaseError(f"a case file must define {name}, which is called without arguments")
    return function


def _optional_function(file: types.ModuleType, name: str) -> Any:
    function = getattr(file, name, None)
    if function is not None and not callable(function):
        raise CaseError(f"{name} must be a function")
    return function


def _samples(file: types.ModuleType, name: str) -> list[tuple[Any, ...]]:
    """Calls a case file's function for its samples: a tuple is one, and a list or generator of tuples several."""

    def collect() -> list[tuple[Any, ...]]:
        given = _function(file, name)()
        if isinstance(given, torch.Tensor):
            return [(given,)]
        if isinstance(given, tuple):
            return [given]
        samples = list(given) if isinstance(given, Iterable) else []
        if not samples or not all(isinstance(sample, tuple) for sample in samples):
            raise CaseError(f"{name}() must give a tuple of arguments, or a list of such tuples")
        return samples

    samples: list[tuple[Any, ...]] = _seeded(collect)
    return samples


def _form(sample: tuple[Any, ...]) -> Any:
    return pytree.tree_map_only(torch.Tensor, lambda tensor: f"{tensor.dtype}{list(tensor.shape)}", sample)


def _tensors(sample: tuple[Any, ...]) -> Sample:
    leaves = pytree.tree_leaves(sample)
    return copied(leaf for leaf in leaves if isinstance(leaf, torch.Tensor))


def copied(tensors: Iterable[torch.Tensor]) -> Sample:
    """Makes separate dense copies in the same dim orders, since a module may change its inputs."""
    return tuple(tensor.detach().clone() for tensor in tensors)
