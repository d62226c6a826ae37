"""A product of two tensors with different scales and zero points."""

import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x * y


def inputs():
    torch.manual_seed(0)
    return (
        torch.rand(4, 64) * 5 + 1,
        torch.rand(4, 64) * 3 - 2,
    )
