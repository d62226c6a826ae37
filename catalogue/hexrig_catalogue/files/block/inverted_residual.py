"""MobileNetV2's block, with batch norms that have seen data."""

import torch
from torch import nn


def normed(conv: nn.Conv2d) -> nn.Module:
    norm = nn.BatchNorm2d(conv.out_channels)
    for tensor, low, high in (
        ("weight", 0.5, 2),
        ("bias", -1, 1),
        ("running_mean", -0.5, 0.5),
        ("running_var", 0.3, 1),
    ):
        nn.init.uniform_(getattr(norm, tensor), low, high)
    return nn.Sequential(conv, norm)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            normed(nn.Conv2d(16, 96, 1, bias=False)),
            nn.ReLU6(),
            normed(nn.Conv2d(96, 96, 3, padding=1, groups=96, bias=False)),
            nn.ReLU6(),
            normed(nn.Conv2d(96, 16, 1, bias=False)),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.branch(x)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(1, 16, 14, 14),)
