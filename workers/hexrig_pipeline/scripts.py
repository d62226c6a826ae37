"""The parts of a script of calls, for a case file's `script()`, and the one way in which Python follows it.

Calls and outputs count from 0, and a method's outputs are its tensors in a row. It needs only torch.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import torch

Tensors: TypeAlias = tuple[torch.Tensor, ...]


@dataclass(frozen=True)
class Earlier:
    """An input that is an output of an earlier call."""

    call: int
    output: int = 0


@dataclass(frozen=True)
class Best:
    """An input that is the best token: the index of the highest score in one row of an earlier call's output.

    A row runs along the last dim, and a negative one counts from the end. `shape` and `dtype` are the input's.
    """

    call: int
    output: int = 0
    row: int = -1
    shape: tuple[int, ...] = (1, 1)
    dtype: torch.dtype = torch.int64


@dataclass(frozen=True, eq=False)
class Cache:
    """A tensor that lasts from call to call, with its entries along `dim`.

    A `quantized` one enters and leaves a quantized program as integers, with one scale for all methods.
    """

    start: torch.Tensor
    dim: int
    quantized: bool = False


@dataclass(frozen=True)
class Cached:
    """An input that is the first `length` entries of a cache, or else all of them."""

    cache: Cache
    length: int | None = None


@dataclass(frozen=True)
class Write:
    """After a call, one of its outputs replaces the entries of a cache from `at` on."""

    output: int
    cache: Cache
    at: int = 0


Source: TypeAlias = torch.Tensor | Earlier | Best | Cached


@dataclass(frozen=True)
class Call:
    """One call of a method."""

    method: str
    inputs: Sequence[Source]
    writes: Sequence[Write] = ()


@dataclass(frozen=True)
class Script:
    """The calls of one run, in order. `prompt_from` is the call at which the prompt for greedy decoding begins."""

    calls: Sequence[Call]
    prompt_from: int | None = None

    @property
    def caches(self) -> list[Cache]:
        """Lists the caches in the order of their first use."""
        uses = (use for call in self.calls for use in (*call.inputs, *call.writes) if isinstance(use, Cached | Write))
        return list(dict.fromkeys(use.cache for use in uses))

    @property
    def choices(self) -> list[Best]:
        """Lists the inputs that are best tokens."""
        return [source for call in self.calls for source in call.inputs if isinstance(source, Best)]

    @property
    def feeds_back(self) -> bool:
        """Tells whether a call takes numbers that an earlier one computed."""
        return any(call.writes or any(isinstance(each, Earlier) for each in call.inputs) for call in self.calls)


class Step(NamedTuple):
    """One call as it was made."""

    call: Call
    inputs: Tensors
    outputs: Tensors


class ScriptError(Exception):
    """A script asks for what can't be done."""


def follow(
    script: Script, answer: Callable[[int, Tensors], Sequence[torch.Tensor]], tokens: Sequence[int] | None = None
) -> Iterator[Step]:
    """Makes the calls in turn, and yields each. `answer` is given a call's number and inputs, and gives its outputs.

    With `tokens`, those take the place of the best tokens, so that two runs can be compared to their end.
    """
    caches = {cache: cache.start.detach().clone() for cache in script.caches}
    last_reader = {
        (source.call, source.output): number
        for number, call in enumerate(script.calls)
        for source in call.inputs
        if isinstance(source, Earlier | Best)
    }
    kept: dict[tuple[int, int], torch.Tensor] = {}
    forced = None if tokens is None else iter(tokens)

    def value(source: Source, number: int) -> torch.Tensor:
        if isinstance(source, torch.Tensor):
            return source.detach().clone()
        if isinstance(source, Cached):
            whole, dim = caches[source.cache], source.cache.dim
            length = whole.shape[dim] if source.length is None else source.length
            return whole.narrow(dim, 0, length).clone(memory_format=torch.contiguous_format)
        if (earlier := kept.get((source.call, source.output))) is None:
            raise ScriptError(f"call {number} takes output {source.output} of call {source.call}, which has none such")
        if isinstance(source, Earlier):
            return earlier.clone()
        return torch.full(source.shape, next(forced) if forced else best_token(earlier, source.row), dtype=source.dtype)

    for number, call in enumerate(script.calls):
        inputs = tuple(value(source, number) for source in call.inputs)
        # An output may be a view of a buffer, and a method may change its inputs.
        outputs = tuple(each.clone() for each in answer(number, tuple(each.clone() for each in inputs)))
        for write in call.writes:
            _write(caches[write.cache], write, outputs, number)
        kept |= {(number, at): output for at, output in enumerate(outputs)}
        kept = {place: output for place, output in kept.items() if last_reader.get(place, 0) > number}
        yield Step(call, inputs, outputs)


def best_token(scores: torch.Tensor, row: int) -> int:
    """Gives the index of the highest score in a row of the last dim. Of equals the first wins, and NaN is lowest."""
    if not scores.numel() or not scores.ndim or not -(rows := scores.numel() // scores.shape[-1]) <= row < rows:
        raise ScriptError(f"an output of the shape {list(scores.shape)} has no row {row} to take the best token from")
    found = scores.reshape(rows, -1)[row].double()
    return int(found.nan_to_num(-math.inf, math.inf, -torch.finfo(found.dtype).max).argmax())


def _write(cache: torch.Tensor, write: Write, outputs: Tensors, number: int) -> None:
    if write.output >= len(outputs):
        raise ScriptError(f"call {number} writes its output {write.output} to a cache, but has only {len(outputs)}")
    new, dim = outputs[write.output], write.cache.dim
    fits = new.ndim == cache.ndim and new.dtype == cache.dtype and write.at + new.shape[dim] <= cache.shape[dim]
    if not fits or (place := cache.narrow(dim, write.at, new.shape[dim])).shape != new.shape:
        raise ScriptError(
            f"output {write.output} of call {number}, {new.dtype}{list(new.shape)}, does not fit at entry {write.at}"
            f" of a cache of {cache.dtype}{list(cache.shape)} whose entries lie along dim {dim}"
        )
    place.copy_(new)
