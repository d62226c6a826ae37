"""A script of calls. It mirrors `hexrig.script`, which says what each part means."""

from typing import Literal, TypeAlias, TypedDict

from hexrig_pipeline.messages.tensors import Tensor, TensorType

MAIN_METHOD = "forward"


class Given(TypedDict):
    """An input that is a stored tensor."""

    kind: Literal["given"]
    tensor: Tensor


class Earlier(TypedDict):
    """An input that is an output of an earlier call."""

    kind: Literal["earlier"]
    call: int
    output: int


class Best(TypedDict):
    """An input that is the index of the highest score in one row of an earlier call's output."""

    kind: Literal["best"]
    call: int
    output: int
    row: int
    type: TensorType


class Cached(TypedDict):
    """An input that is the first entries of a cache."""

    kind: Literal["cached"]
    cache: int
    length: int


Source: TypeAlias = Given | Earlier | Best | Cached


class Write(TypedDict):
    """Puts one of a call's outputs into a cache."""

    output: int
    cache: int
    at: int


class Call(TypedDict):
    """One call of a method."""

    method: str
    inputs: list[Source]
    writes: list[Write]


class Cache(TypedDict):
    """A tensor that lasts from call to call."""

    start: Tensor
    dim: int


class Script(TypedDict):
    """The calls of one run, with their caches."""

    calls: list[Call]
    caches: list[Cache]
    prompt_from: int | None
