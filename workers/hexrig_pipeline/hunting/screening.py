"""Tells whether a drawn case has one right answer, which no honest rounding could move far.

A case is run in PyTorch, and then again with noise on every float that it reads or computes. That drops the cases
that are ill-conditioned, that have ties, or that lie on a jump. Others are undefined, random or trivial.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.op_cases import OpModule, Tensors
from hexrig_pipeline.hunting.trees import Node, built
from hexrig_pipeline.reference.distance import sqnr_db

MAX_RANK = 5
MAX_ELEMENTS = 20_000
# Integers up to this are exact in fp16, and sums of such floats stay in its range.
MAX_MAGNITUDE = 2048
MIN_MAGNITUDE = 0.01
DTYPES = (torch.float32, torch.float16, torch.int64, torch.int32, torch.bool)
NOISY_RUNS = 4
# Twice what rounding to fp16 does.
HALF_NOISE = 2.0**-10
# The share of an element, or of its tensor's RMS, by which noise may move it. A quarter fails a cell.
MAX_ELEMENT_SHARE = 0.12
MAX_FLIPPED_SHARE = 0.02
# What these give depends on memory that was never written, or on the layout of a tensor's storage.
UNDEFINED_OPS = ("empty", "as_strided", "resize", "_unsafe", "unsafe_", "max_unpool")


class Noise(NamedTuple):
    """How a precision rounds, and how near to the exact answer a case must stay under that."""

    levels: int | None
    """Of a quantized tensor's range. None for fp16."""
    min_sqnr_db: float

    @classmethod
    def of(cls, precision: str) -> "Noise":
        """Gives the noise for a precision. At 16 bits the HTP's tables of functions leave about 12."""
        return cls(255, 24.0) if precision.startswith("8a") else cls(None if "fp" in precision else 4095, 42.0)

    def added(self, value: torch.Tensor) -> torch.Tensor:
        """Moves each element of a float tensor at random. Zero is exact at every precision."""
        if not value.is_floating_point():
            return value
        span = value.max().clamp(min=0) - value.min().clamp(max=0)
        # A small element may be the difference of large ones, and then has their error.
        in_half = value.abs().clamp(min=value.float().square().mean().sqrt()) * HALF_NOISE
        reach = (value != 0) * (in_half if self.levels is None else span / self.levels / 2)
        return (value + reach * (2 * torch.rand(value.shape) - 1)).to(value.dtype)


class _UnfitError(Exception):
    pass


class _Watched(OpModule):
    change: Callable[[torch.Tensor], torch.Tensor]

    def apply_op(self, op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        schema, name = getattr(op, "_schema", None), str(op).split(".")[1]
        is_random = torch.Tag.nondeterministic_seeded in getattr(op, "tags", ()) and "attention" not in name
        if schema is None or schema.is_mutable or is_random or any(part in name for part in UNDEFINED_OPS):
            raise _UnfitError
        result = op(*args, **kwargs)
        if _writes_twice(name, dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs):
            raise _UnfitError
        return pytree.tree_map(lambda each: self.change(_checked(each)), result)


def is_fit(root: Node, noise: Noise) -> bool:
    """Tells whether a case is valid, small, and has an answer that is well defined and stable under this noise."""
    try:
        # The CPU's fast attention does not check that its operands fit.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
            exact = _answer(root, lambda value: value, 0)
            if not any(each.numel() == 1 or each.min() != each.max() for each in exact):
                return False
            runs = (_answer(root, noise.added, seed) for seed in range(1, NOISY_RUNS + 1))
            return all(_is_near(*pair, noise) for run in runs for pair in zip(exact, run, strict=True))
    except Exception:  # noqa: BLE001 - PyTorch refuses bad arguments with errors of every kind
        return False


def _answer(root: Node, change: Callable[[torch.Tensor], torch.Tensor], seed: int) -> Tensors:
    module, inputs = built(root, _Watched)
    assert isinstance(module, _Watched)
    if not inputs:
        raise _UnfitError
    torch.default_generator.manual_seed(seed)
    module.change = change
    for weight in (*module.parameters(), *module.buffers()):
        weight.copy_(change(_checked(weight)))
    return tuple(pytree.tree_leaves(module(*(change(_checked(each)) for each in inputs))))


def _checked(value: object) -> torch.Tensor:
    if not isinstance(value, torch.Tensor) or value.dtype not in DTYPES or value.layout != torch.strided:
        raise _UnfitError
    if value.dim() > MAX_RANK or not 0 < value.numel() <= MAX_ELEMENTS:
        raise _UnfitError
    least = MIN_MAGNITUDE if value.is_floating_point() else 0
    # A NaN fails this too.
    if not least <= value.double().abs().max() <= MAX_MAGNITUDE:
        raise _UnfitError
    return value


def _is_near(exact: torch.Tensor, noisy: torch.Tensor, noise: Noise) -> bool:
    if exact.shape != noisy.shape:
        return False
    if not exact.is_floating_point():
        return float((exact != noisy).double().mean()) <= (MAX_FLIPPED_SHARE if exact.dtype == torch.bool else 0)
    exact, noisy = exact.double(), noisy.double()
    allowed = MAX_ELEMENT_SHARE * exact.abs().clamp(min=exact.square().mean().sqrt())
    return sqnr_db(exact, noisy) >= noise.min_sqnr_db and bool(((exact - noisy).abs() <= allowed).all())


def _writes_twice(name: str, given: dict[str, Any]) -> bool:
    """Tells whether an op writes several values to one place, of which PyTorch may keep any."""
    if name in ("index_put", "put") and given.get("accumulate"):
        return False
    if name in ("index_copy", "put"):
        length = given["self"].numel() if name == "put" else given["self"].size(given["dim"])
        return bool((given["index"] % length).unique().numel() < given["index"].numel())
    if name == "index_put":
        counts = torch.ops.aten.index_put(torch.zeros(given["self"].shape), given["indices"], torch.ones(()), True)
    elif name == "scatter" and "src" in given and "reduce" not in given:
        ones = torch.ones(given["index"].shape)
        counts = torch.zeros(given["self"].shape).scatter_add(given["dim"], given["index"], ones)
    else:
        return False
    return bool(counts.max() > 1)
