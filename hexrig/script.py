"""A script of calls: which of a program's methods to call in turn, and where each of its inputs comes from.

PyTorch, the emulator and a phone all follow the same script. Calls, outputs and caches count from 0, and an output's
number is its place among all that the program's method gives.
"""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from hexrig.record import Record
from hexrig.tensors import Tensor, TensorType

MAIN_METHOD = "forward"


class Given(Record):
    """An input that is a stored tensor."""

    kind: Literal["given"] = "given"
    tensor: Tensor


class Earlier(Record):
    """An input that is an output of an earlier call."""

    kind: Literal["earlier"] = "earlier"
    call: NonNegativeInt
    output: NonNegativeInt


class Best(Record):
    """An input that is the best token: the index of the highest score in one row of an earlier call's output.

    A row runs along the last dim. Of equal scores the first wins, and NaN is lower than any number.
    """

    kind: Literal["best"] = "best"
    call: NonNegativeInt
    output: NonNegativeInt
    row: int
    """A negative one counts from the end."""
    type: TensorType
    """It is int32 or int64, and has one element."""


class Cached(Record):
    """An input that is the first `length` entries of a cache, as it is before this call."""

    kind: Literal["cached"] = "cached"
    cache: NonNegativeInt
    length: NonNegativeInt


Source = Annotated[Given | Earlier | Best | Cached, Field(discriminator="kind")]


class Write(Record):
    """After a call, one of its outputs replaces the entries of a cache from `at` on."""

    output: NonNegativeInt
    cache: NonNegativeInt
    at: NonNegativeInt


class Call(Record):
    """One call of a method."""

    method: str
    inputs: tuple[Source, ...]
    writes: tuple[Write, ...] = ()


class Cache(Record):
    """A row-major tensor that lasts from call to call. Its entries lie along `dim`."""

    start: Tensor
    dim: NonNegativeInt


class Script(Record):
    """The calls of one run, in order, with the caches that they read and write."""

    calls: tuple[Call, ...]
    caches: tuple[Cache, ...] = ()
    prompt_from: NonNegativeInt | None = None
    """The call at which the prompt for greedy decoding begins."""

    @property
    def choices(self) -> list[tuple[int, Best]]:
        """Lists each input that is a best token, after the number of its call."""
        return [(at, each) for at, call in enumerate(self.calls) for each in call.inputs if isinstance(each, Best)]
