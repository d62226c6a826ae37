"""Ops that only move data must keep their input's scale and offset; from SDK 2.35 the validator may insist.

See https://github.com/pytorch/executorch/pull/11989
"""

import torch

expect = {"checks": ["matching_scales"]}


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # The slice has a narrower range than its input, so an observer of its own would give another scale.
        return x.tanh()[:, :1].expand(2, 3, 4).permute(0, 2, 1).reshape(2, 12)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(2, 16, 4),)
