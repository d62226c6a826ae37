# Reduced from report/where-two-scalars: mismatch at fp16 for SM8650 with ExecuTorch 1.6.0 and QNN SDK 2.47.0.

import torch

aten = torch.ops.aten


class Model(torch.nn.Module):
    def forward(self, x):
        # report/where-two-scalars.py:9: return torch.where(non_negative, 1, 0)
        where = aten.where.Scalar(x, 1, 0)
        return where


def inputs():
    return (torch.tensor([True, False, False, True], dtype=torch.bool).reshape([2, 2]),)
