"""A quantized product multiplies the integers first. Requantizing each input beforehand, as for add, is wrong.

The error can be too small for SQNR to show.
"""

import torch

expect = {"checks": ["integer_reference"]}


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x * y


def inputs() -> tuple[torch.Tensor, ...]:
    return torch.rand(16, 64) * 7 + 1, torch.rand(16, 64) * 3 - 2
