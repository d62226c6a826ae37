"""PyTorch pads max pooling with -inf, and QNN with zero, so ExecuTorch must pad first.

The emulator gives the right numbers either way, so the lowered graph is checked too.
See https://github.com/pytorch/executorch/pull/16534
"""

import torch

expect = {
    "graph": [{"op": "aten.max_pool2d_with_indices", "args": {"padding": [0, 0]}, "after": "aten.constant_pad_nd"}],
}


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.max_pool2d(x, 3, 1, 1)


def inputs() -> tuple[torch.Tensor, ...]:
    return (-1 - torch.rand(1, 4, 8, 8),)
