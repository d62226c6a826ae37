"""Reads tensors a block at a time, and sums figures up over blocks, so that judging needs little memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from hexrig.judging.accuracy import metrics
from hexrig.judging.accuracy.metrics import Array, Read
from hexrig.observation import Blob, Tensor
from hexrig.tensors import ITEM_BYTES

BLOCK_ELEMENTS = 2**18


@runtime_checkable
class ReadsParts(Protocol):
    """A reader of artifacts that can also give a part of one."""

    def part(self, blob: Blob, start: int, stop: int) -> bytes:
        """Gives an artifact's bytes from `start` up to `stop`."""


def blocks_of(tensor: Tensor, read: Read) -> Iterator[Array]:
    """Yields a tensor's elements in row-major order, in flat blocks. An empty tensor has one, which is empty."""
    size, width = math.prod(tensor.shape), ITEM_BYTES[tensor.dtype]
    starts = range(0, size or 1, BLOCK_ELEMENTS)
    is_plain = tensor.dim_order is None and tensor.data.size == tensor.nbytes
    if len(starts) > 1 and is_plain and isinstance(read, ReadsParts):
        for start in starts:
            data = read.part(tensor.data, start * width, min(start + BLOCK_ELEMENTS, size) * width)
            yield metrics.elements_of(data, tensor.dtype)
        return
    whole = metrics.load(tensor, read)
    flat = whole.reshape(-1) if tensor.dim_order is None else whole.flat
    yield from (flat[start : start + BLOCK_ELEMENTS] for start in starts)


@dataclass
class Rms:
    """The root mean square of all the blocks that were added."""

    parts: list[tuple[float, int]] = field(default_factory=list)
    """Each block's own, and its size."""

    def add(self, block: Array) -> None:
        """Takes one more block in."""
        self.parts.append((metrics.rms(block), block.size))

    @property
    def value(self) -> float:
        """Gives it. The blocks' own are scaled first, so that squares neither overflow nor vanish."""
        levels, sizes = np.array(self.parts).T
        peak = float(levels.max())
        return peak and peak * math.sqrt(np.square(levels / peak) @ sizes / sizes.sum())


@dataclass
class Sqnr:
    """The ratio of signal to error over blocks."""

    signal: Rms = field(default_factory=Rms)
    noise: Rms = field(default_factory=Rms)

    def add(self, signal: Array, error: Array) -> None:
        """Takes one more block in."""
        self.signal.add(signal)
        self.noise.add(error)

    @property
    def db(self) -> float | None:
        """Gives it, as `metrics.sqnr_db` does."""
        return metrics.ratio_db(self.signal.value, self.noise.value)


@dataclass
class Cosine:
    """The cosine similarity over blocks."""

    left: Rms = field(default_factory=Rms)
    right: Rms = field(default_factory=Rms)
    of_blocks: list[float] = field(default_factory=list)

    def add(self, left: Array, right: Array) -> None:
        """Takes one more block in."""
        self.left.add(left)
        self.right.add(right)
        self.of_blocks.append(metrics.cosine(left, right) or 0.0)

    @property
    def value(self) -> float | None:
        """Gives it, or None if either side is all zeros."""
        left, right = self.left.value, self.right.value
        if left == 0 or right == 0:
            return None
        (lefts, sizes), (rights, _) = (np.array(side.parts).T for side in (self.left, self.right))
        return float(np.clip((lefts / left * (rights / right) * self.of_blocks) @ sizes / sizes.sum(), -1, 1))
