"""Batch norm on its own, with a non-zero running mean.

See https://github.com/pytorch/executorch/pull/11989
"""

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.b = torch.nn.BatchNorm2d(8)
        self.b.running_mean.normal_()

    def forward(self, x):
        return self.b(x)


def inputs():
    torch.manual_seed(0)
    return (torch.randn(1, 8, 8, 8),)
