"""Writes the calls with which a static Llama model reads a text, and decodes greedily."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from hexrig_pipeline.scripts import Best, Cache, Cached, Call, Write

PREFILL, DECODE = "prefill_forward", "kv_forward"
# Upstream's value. A lower one would take up the quantizer's range.
MASKED = -255.0


@dataclass(frozen=True)
class Decoder:
    """A model's caches, with the context's length, and the number of tokens that one prefill takes."""

    caches: Sequence[Cache]
    context: int
    chunk: int

    def prefills(self, tokens: Sequence[int]) -> Iterator[Call]:
        """Reads tokens from the start of the context, a chunk at a time. The last chunk is padded."""
        for at in range(0, len(tokens), self.chunk):
            own = list(tokens[at : at + self.chunk])
            yield self._call(PREFILL, _row(own + own[-1:] * (self.chunk - len(own))), at, self.chunk)

    def steps(self, tokens: Sequence[int], start: int) -> Iterator[Call]:
        """Reads the tokens from `start` on, one at a time."""
        return (self._call(DECODE, _row(tokens[at : at + 1]), at, 1) for at in range(start, len(tokens)))

    def greedy(self, last_prefill: int, prompt_length: int, count: int) -> Iterator[Call]:
        """Takes the best token so many times, and reads it. `last_prefill` is the number of the call before these."""
        for step in range(count):
            row = (prompt_length - 1) % self.chunk if step == 0 else 0
            yield self._call(DECODE, Best(last_prefill + step, row=row, dtype=torch.int32), prompt_length + step, 1)

    def _call(self, method: str, tokens: torch.Tensor | Best, at: int, width: int) -> Call:
        # The model puts the new keys after the cache's, wherever they lie in the context.
        mask = torch.full((1, width, self.context), MASKED)
        mask[:, :, :at] = 0
        mask[:, :, -width:] = mask[:, :, -width:].triu(1)
        cached = [Cached(cache, self.context - width) for cache in self.caches]
        writes = [Write(output, cache, at) for output, cache in enumerate(self.caches, 1)]
        return Call(method, [tokens, mask, _row(range(at, at + width)), *cached], writes)


def _row(numbers: Sequence[int]) -> torch.Tensor:
    return torch.tensor([list(numbers)], dtype=torch.int32)
