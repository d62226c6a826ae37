"""A decoding step that writes a key into a cache, which lives on from sample to sample, and scores against it."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.keys = nn.Buffer(torch.zeros(1, 2, 8, 16))

    def forward(self, query: torch.Tensor, key: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        self.keys[:, :, position] = key
        return query @ self.keys.transpose(-1, -2)


def inputs() -> list[tuple[torch.Tensor, ...]]:
    return [(torch.randn(1, 2, 1, 16), torch.randn(1, 2, 1, 16), torch.tensor([step])) for step in range(4)]
