"""Batch norm on its own, with a non-zero running mean.

See https://github.com/pytorch/executorch/pull/11989
"""

import torch


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.b = torch.nn.BatchNorm2d(8)
        self.b.running_mean = torch.randn(8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.b(x)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(1, 8, 8, 8),)
