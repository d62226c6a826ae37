"""A convolution or linear layer must fuse with the PReLU or LeakyReLU after it, or the model is slower.

See https://github.com/pytorch/executorch/pull/19014
"""

import torch


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = torch.nn.Sequential(torch.nn.Conv2d(32, 32, 3, padding=1), torch.nn.PReLU(32))
        self.linear = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.LeakyReLU(0.1))

    def forward(self, image: torch.Tensor, rows: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.conv(image), self.linear(rows)


def inputs() -> tuple[torch.Tensor, ...]:
    return torch.randn(1, 32, 8, 8), torch.randn(4, 32)
