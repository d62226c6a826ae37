"""Attention in which four query heads share two key heads."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        key, value = key.repeat_interleave(2, dim=1), value.repeat_interleave(2, dim=1)
        return nn.functional.scaled_dot_product_attention(query, key, value)


def inputs() -> tuple[torch.Tensor, ...]:
    return torch.randn(1, 4, 6, 16), torch.randn(1, 2, 10, 16), torch.randn(1, 2, 10, 16)
