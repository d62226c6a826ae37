"""A module that quantizes its output by channel. The pass that would erase that op is off, so its builder gets it."""

from typing import Any

import torch
import torch.ao.quantization.fx._decomposed
from executorch.backends.qualcomm._passes import FoldQDQ
from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.backends.qualcomm.utils.constants import QCOM_PASS_ACTIVATE_KEY


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scales = torch.nn.Buffer(torch.linspace(0.02, 0.05, 4))
        self.zero_points = torch.nn.Buffer(torch.zeros(4, dtype=torch.int64))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.quantized_decomposed.quantize_per_channel(
            x, self.scales, self.zero_points, 0, -127, 127, torch.int8
        )


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(4, 64),)


def lowering_options() -> dict[str, Any]:
    passes = get_qnn_pass_manager_cls().get_capture_program_passes()
    passes[FoldQDQ][QCOM_PASS_ACTIVATE_KEY] = False
    return {"passes_job": passes}
