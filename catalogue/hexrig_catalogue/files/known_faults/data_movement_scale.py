"""Ops that only move data must keep their input's scale and offset; from SDK 2.35 the validator may insist.

See https://github.com/pytorch/executorch/pull/11989
"""

import torch

expect = {"checks": ["matching_scales"]}


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # A sigmoid's scale is fixed, so an op after it with an observer of its own would get another.
        return x.sigmoid().expand(2, 3, 4).permute(0, 2, 1).reshape(2, 12)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(2, 1, 4),)
