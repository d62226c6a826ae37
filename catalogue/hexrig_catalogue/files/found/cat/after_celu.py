"""The quantizer raises on a concatenation of a tensor and its celu."""

import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cat([x, torch.celu(x, 2.6)])


def inputs():
    return (torch.randn(8),)
