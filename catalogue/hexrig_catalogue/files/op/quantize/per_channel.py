"""A module that quantizes its input by channel itself, as one from quantization-aware training may."""

import torch
import torch.ao.quantization.fx._decomposed

OPS = torch.ops.quantized_decomposed


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scales = torch.nn.Buffer(torch.linspace(0.02, 0.05, 4))
        self.zero_points = torch.nn.Buffer(torch.zeros(4, dtype=torch.int64))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        encoding = (self.scales, self.zero_points, 0, -127, 127, torch.int8)
        return OPS.dequantize_per_channel(OPS.quantize_per_channel(x, *encoding), *encoding).relu()


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(4, 64),)
