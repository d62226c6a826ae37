"""Reads the samples of the installed PyTorch's OpInfo database as op cases."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from hexrig_pipeline.hunting import trees
from hexrig_pipeline.hunting.screening import MAX_ELEMENTS, Noise, is_fit
from hexrig_pipeline.hunting.trees import Node
from hexrig_pipeline.messages.definitions import OpCase
from hexrig_pipeline.process.outbox import dtype_name

SAMPLES_OF_ENTRY = 8
# Of an entry's samples, which may be over a thousand.
MAX_TRIED = 40
MAX_CALLS = 8
MAX_LITERAL_ELEMENTS = 256
# A layer holds these as weights.
WEIGHTS = {"weight", "bias", "running_mean", "running_var"}
IMPLIED = {"device", "layout", "pin_memory", "memory_format"}
NO_INFERENCE = ("backward", "jiterator", "sparse", "triton")


class _Tracer(TorchDispatchMode):
    """Records ATen calls as a tree. In inference mode it sees them as a module makes them, before any decomposition."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.calls.append((func, args, kwargs or {}, result))
        return result

    def tree(self, result: object) -> Node:
        """Gives the call that made the result's first tensor. Raises for what an op case can't hold."""
        nodes: dict[int, Node] = {}
        for op, args, kwargs, made in self.calls:
            names = [parameter.name for parameter in op._schema.arguments]
            # An op case takes a dtype only as a keyword.
            count = next((at for at, each in enumerate(args) if isinstance(each, torch.dtype)), len(args))
            keywords = dict(zip(names[count:], args[count:], strict=False)) | kwargs
            node = trees.call(
                str(op).removeprefix("aten."),
                *(_argument(value, name, nodes) for name, value in zip(names, args[:count], strict=False)),
                **{name: _argument(value, name, nodes) for name, value in keywords.items() if name not in IMPLIED},
            )
            items = enumerate(made) if isinstance(made, list | tuple) else [(None, made)]
            nodes |= {id(item): node | {"output": at} for at, item in items}
        return nodes[id(pytree.tree_leaves(result)[0])] | {"output": None}


def _argument(value: Any, name: str, nodes: dict[int, Node]) -> Any:
    if isinstance(value, list | tuple):
        return [_argument(item, name, nodes) for item in value]
    if isinstance(value, torch.Tensor):
        return nodes[id(value)] if id(value) in nodes else nodes.setdefault(id(value), _described(value, name))
    if isinstance(value, torch.dtype) and name == "dtype":
        return dtype_name(value)
    if isinstance(value, float) and not abs(value) < float("inf"):
        return str(value)
    if not isinstance(value, bool | int | float | str | None):
        raise TypeError(name)
    return value


def _described(value: torch.Tensor, name: str) -> Node:
    """Describes floats by their range, so that a hunt can resize them. Integers are mostly indices, and are kept."""
    spec = trees.tensor(value.shape, dtype=dtype_name(value.dtype), constant=name in WEIGHTS)
    if not 0 < value.numel() <= MAX_ELEMENTS or not value.isfinite().all():
        raise ValueError(name)
    if value.dtype == torch.bool and value.numel() > 1:
        return spec
    if not value.is_floating_point() and value.numel() <= MAX_LITERAL_ELEMENTS:
        return spec | {"values": value.tolist()}
    return spec | {"range": [float(f"{end.item():.3g}") for end in value.aminmax()]}


def _cases_of(entry: Any) -> Iterator[OpCase]:
    torch.manual_seed(0)
    samples = list(enumerate(entry.sample_inputs("cpu", torch.float32)))
    fit = []
    for number, sample in _spread(samples, MAX_TRIED):
        with suppress(Exception):
            with torch.inference_mode():
                given = pytree.tree_map_only(torch.Tensor, torch.clone, (sample.input, sample.args, sample.kwargs))
                with _Tracer() as tracer:
                    result = entry(given[0], *given[1], **given[2])
            root = tracer.tree(result)
            if len(trees.calls_of(root)) <= MAX_CALLS and is_fit(root, Noise.of("fp16")):
                fit.append(trees.definition_of(root, f"opinfo/{entry.full_name}/{number}"))
    yield from _spread(fit, SAMPLES_OF_ENTRY)


def _spread(items: list[Any], count: int) -> list[Any]:
    return items if len(items) <= count else [items[at * len(items) // count] for at in range(count)]


def write_cases(path: str) -> None:
    """Writes a file of JSON with some samples of each entry, of those that have one stable answer in float32."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except ImportError as error:
        sys.exit(str(error))

    cases: list[OpCase] = []
    for entry in op_db:
        if torch.float32 in entry.dtypes and not any(word in entry.full_name for word in NO_INFERENCE):
            with suppress(Exception):
                cases += _cases_of(entry)
    Path(path).write_text(json.dumps(cases))
