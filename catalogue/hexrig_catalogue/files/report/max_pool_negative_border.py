"""Padded max pooling of negative values: zero padding would win at the border.

See https://github.com/pytorch/executorch/pull/16534
"""

import torch
import torch.nn.functional as F


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.max_pool2d(x, 3, 1, 1)


def inputs() -> tuple[torch.Tensor, ...]:
    return (-1 - torch.rand(1, 4, 8, 8),)
