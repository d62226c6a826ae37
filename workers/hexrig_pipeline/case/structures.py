"""Takes apart the nested values that a module takes and gives, such as dicts and dataclasses, and rebuilds them."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree


def register_dataclasses(value: Any) -> list[str]:
    """Tells torch how to flatten each dataclass inside a value that it does not know yet, and gives their names."""
    names = []
    while kinds := {type(leaf) for leaf in pytree.tree_leaves(value) if _is_dataclass(leaf)}:
        for kind in kinds:
            torch.export.register_dataclass(kind, serialized_type_name=f"{kind.__module__}.{kind.__qualname__}")
        names += sorted(kind.__name__ for kind in kinds)
    return names


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Yields the tensors inside a value, also in dataclasses that torch does not know."""
    for leaf in pytree.tree_leaves(value):
        if isinstance(leaf, torch.Tensor):
            yield leaf
        elif _is_dataclass(leaf):
            yield from tensors_in([getattr(leaf, field.name) for field in dataclasses.fields(leaf)])


def dataclass_sentence(name: str) -> str:
    """Words the adjustment for a dataclass that hexrig had to register."""
    return f"torch.export does not know the dataclass {name}, so hexrig called torch.export.register_dataclass on it."


def _is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


class Frame:
    """A nested value without its tensors, into which others can be put."""

    def __init__(self, value: Any) -> None:
        leaves, self.structure = pytree.tree_flatten(value)
        self.fixed = {at: leaf for at, leaf in enumerate(leaves) if not isinstance(leaf, torch.Tensor)}
        self.dtypes = [leaf.dtype for leaf in leaves if isinstance(leaf, torch.Tensor)]
        self.count = len(leaves)

    def filled(self, tensors: Iterable[torch.Tensor]) -> Any:
        """Gives the value with these tensors in the places of its own."""
        remaining = list(tensors)
        leaves = [self.fixed[at] if at in self.fixed else remaining.pop(0) for at in range(self.count)]
        return pytree.tree_unflatten(leaves, self.structure)
