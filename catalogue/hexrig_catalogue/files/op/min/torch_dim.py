"""The spelling `torch.min(x, dim)`: the only one whose indices the backend splits off into an argmin."""

import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        values, indices = torch.min(x, dim=1)
        return values, indices


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(3, 5, 7),)
