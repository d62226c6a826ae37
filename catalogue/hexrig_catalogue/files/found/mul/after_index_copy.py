"""At 8a8w, the product of a tensor and its copy with one element replaced is wrong."""

import torch


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, index: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        return x.index_copy(-1, index, source) * x


def inputs() -> tuple[torch.Tensor, ...]:
    return torch.tensor([-8.5]), torch.tensor([0]), torch.tensor([-1.8])
