"""The mean over all axes, spelled dim=None.

See https://github.com/pytorch/executorch/pull/14675
"""

import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.mean(x, dim=None)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(2, 3, 4),)
