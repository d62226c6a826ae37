"""A Llama layer's second half: RMSNorm, a SiLU-gated MLP and the residual."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.rand(64) + 0.5)
        self.gate = nn.Linear(64, 176, bias=False)
        self.up = nn.Linear(64, 176, bias=False)
        self.down = nn.Linear(176, 64, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.scale
        return x + self.down(nn.functional.silu(self.gate(normed)) * self.up(normed))


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(1, 12, 64),)
