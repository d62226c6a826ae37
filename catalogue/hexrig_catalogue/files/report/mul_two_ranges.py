"""A product of two tensors with different scales and zero points."""

import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x * y


def inputs() -> tuple[torch.Tensor, ...]:
    return (
        torch.rand(4, 64) * 5 + 1,
        torch.rand(4, 64) * 3 - 2,
    )
