"""The mean over all axes spelled dim=None, and over axis 0 with and without keepdim.

See https://github.com/pytorch/executorch/pull/14675
"""

import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return x.mean(dim=None), x.mean(dim=0), x.mean(dim=0, keepdim=True)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.rand(4, 3, 8),)
