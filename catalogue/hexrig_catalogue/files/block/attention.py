"""Causal multi-head self-attention, as a decoder spells it out."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(64, 3 * 64)
        self.out = nn.Linear(64, 64)
        self.mask = nn.Buffer(torch.full((12, 12), -20.0).triu(1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = (part.view(1, 12, 4, 16).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
        weights = torch.softmax(query @ key.transpose(-1, -2) / 4 + self.mask, -1)
        return self.out((weights @ value).transpose(1, 2).reshape(1, 12, 64))


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(1, 12, 64),)
