"""The quantizer raises on a concatenation of a tensor and its celu."""

import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x, torch.celu(x, 2.6)])


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(8),)
