"""Rotary position embedding, with its angles looked up by position."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        angles = torch.outer(torch.arange(64), 10_000 ** (-torch.arange(16) / 16)).repeat(1, 2)
        self.cos = nn.Buffer(angles.cos())
        self.sin = nn.Buffer(angles.sin())

    def forward(self, x: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        first, second = x.chunk(2, -1)
        return x * self.cos[positions] + torch.cat((-second, first), -1) * self.sin[positions]


def inputs() -> tuple[torch.Tensor, ...]:
    return torch.randn(1, 4, 12, 32), torch.arange(20, 32)
