"""Reads what a case file's `inputs()` and `calibration()` give into rows of tensors, one sample at a time."""

import dataclasses
import inspect
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.case_file import CaseError, seeded
from hexrig_pipeline.case.spool import Spool
from hexrig_pipeline.case.structures import Frame, dataclass_sentence, register_dataclasses
from hexrig_pipeline.process.layouts import is_dense

Sample = tuple[torch.Tensor, ...]
"""The tensors of one call, in a row."""

MERGED_INPUTS = (
    "One tensor is given as several inputs, which export would merge, so hexrig gave each a copy of its own."
)


class Call(NamedTuple):
    """The arguments of one call of a module."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def is_flat(self) -> bool:
        """Tells whether they are just tensors in a row, as a program takes them."""
        return not self.kwargs and all(isinstance(argument, torch.Tensor) for argument in self.args)


class TensorInputs(torch.nn.Module):
    """Takes a module's tensor arguments in a row, and holds the others: the runner passes only tensors."""

    def __init__(self, inner: torch.nn.Module, call: Call) -> None:
        super().__init__()
        self.inner = inner
        self.frame = Frame(tuple(call))

    def forward(self, *tensors: torch.Tensor) -> Any:
        """Calls the module with each tensor in its place among the held arguments."""
        args, kwargs = self.frame.filled(tensors)
        return self.inner(*args, **kwargs)


class SampleReader:
    """Reads the samples for one module, and checks that each has the form of the first."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._signature = _signature_of(module)
        self._first: Call | None = None
        self._dataclasses: list[str] = []
        self._not_dense: set[int] = set()

    @property
    def first(self) -> Call:
        """Gives the first sample that was read, as the case file gave it."""
        assert self._first
        return self._first

    def read(self, name: str, function: Callable[[], Any]) -> Spool[Sample]:
        """Calls the case file's function of this name, and keeps a copy of each sample's tensors."""
        samples: Spool[Sample] = seeded(lambda: Spool(self._row(name, each) for each in _listed(function())))
        if not samples:
            raise _no_sample(name)
        return samples

    def adjustments(self) -> Iterator[str]:
        """Yields a sentence for each way in which the samples read so far differ from what the case file gave."""
        leaves = pytree.tree_leaves(self.first)
        if fixed := [leaf for leaf in leaves if not isinstance(leaf, torch.Tensor)]:
            yield fixed_arguments_sentence(fixed)
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        if len(set(map(id, tensors))) < len(tensors):
            yield MERGED_INPUTS
        for at in sorted(self._not_dense):
            yield f"Input {at} is not dense in memory, which ExecuTorch's runtime refuses, so hexrig ran a dense copy."
        yield from map(dataclass_sentence, self._dataclasses)

    def _row(self, name: str, sample: Any) -> Sample:
        call = self._call(name, sample)
        self._dataclasses += register_dataclasses(call)
        first = self._first = self._first or call
        # Dicts are equal whatever the order of their keys, but their tensors must come in the first's order.
        call = _in_order_of(first, call)
        if _form(call) != _form(first):
            raise CaseError(f"all samples must have one form, but {_spelt(call)} is not {_spelt(first)}")
        tensors = [leaf for leaf in pytree.tree_leaves(call) if isinstance(leaf, torch.Tensor)]
        self._not_dense.update(at for at, tensor in enumerate(tensors) if not is_dense(tensor))
        return copied(tensors)

    def _call(self, name: str, sample: Any) -> Call:
        """Takes the first reading of a sample that fits the module's parameters, or else the plainest."""
        if isinstance(sample, Mapping):
            readings = [Call((), dict(sample)), Call((dict(sample),), {})]
        elif dataclasses.is_dataclass(sample):
            readings = [Call((sample,), {})]
        elif not isinstance(sample, tuple):
            raise _no_sample(name)
        elif (
            len(sample) == len(Call._fields) and isinstance(sample[0], tuple | list) and isinstance(sample[1], Mapping)
        ):
            readings = [Call(tuple(sample[0]), dict(sample[1])), Call(sample, {})]
        else:
            return Call(sample, {})
        return next(filter(None, map(self._bound, readings)), readings[0])

    def _bound(self, call: Call) -> Call | None:
        """Gives a call with its keywords in their positions as far as they have any, or None if it does not fit."""
        try:
            bound = self._signature.bind(*call.args, **call.kwargs)
        except TypeError:
            return None
        return Call(bound.args, bound.kwargs)


def _signature_of(module: torch.nn.Module) -> inspect.Signature:
    try:
        return inspect.signature(module.forward)
    except (TypeError, ValueError):
        # A scripted module has none, and takes whatever it is given.
        return inspect.signature(lambda *_args, **_kwargs: None)


def _listed(given: Any) -> Iterable[Any]:
    if isinstance(given, torch.Tensor):
        return [(given,)]
    return given if isinstance(given, Iterable) and not isinstance(given, tuple | Mapping) else [given]


def _no_sample(name: str) -> CaseError:
    forms = "a tuple of arguments, a dict of keywords or (args, kwargs)"
    return CaseError(f"{name}() must give a sample, or a list of samples; a sample is {forms}")


def _in_order_of(model: Any, value: Any) -> Any:
    """Gives a nested value with the keys of each plain dict in the order that they have in `model`."""
    if type(model) is type(value) is dict and model.keys() == value.keys():
        return {key: _in_order_of(item, value[key]) for key, item in model.items()}
    if type(model) is type(value) and type(value) in (Call, tuple, list) and len(model) == len(value):
        items = [*map(_in_order_of, model, value)]
        return Call(*items) if isinstance(value, Call) else type(value)(items)
    return value


def _described(value: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, lambda tensor: f"{tensor.dtype}{list(tensor.shape)}", value)


def _form(call: Call) -> tuple[list[Any], Any]:
    leaves, structure = pytree.tree_flatten(call)
    return _described(leaves), structure


def _spelt(call: Call) -> str:
    return " with ".join(str(_described(part)) for part in call if part) or "()"


def fixed_arguments_sentence(values: Iterable[object]) -> str:
    """Words the adjustment for a module's arguments that are not tensors."""
    return (
        f"The arguments that are not tensors ({reprlib.repr(list(values))[1:-1]}) became constants of the program,"
        " since a phone's runner passes only tensors."
    )


def copied(tensors: Iterable[torch.Tensor]) -> Sample:
    """Makes separate dense copies in the same dim orders, since a module may change its inputs."""
    return tuple(tensor.detach().clone() for tensor in tensors)
