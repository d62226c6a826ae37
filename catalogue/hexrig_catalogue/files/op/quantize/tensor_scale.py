"""A module that quantizes its output itself, with a scale and a zero point that are tensors."""

import torch
import torch.ao.quantization.fx._decomposed

OPS = torch.ops.quantized_decomposed


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = torch.nn.Buffer(torch.tensor(0.03125))
        self.zero_point = torch.nn.Buffer(torch.tensor(128))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fixed, held = (0.03125, 128, 0, 255, torch.uint8), (self.scale, self.zero_point, 0, 255, torch.uint8)
        y = OPS.dequantize_per_tensor.default(OPS.quantize_per_tensor.default(x, *fixed), *fixed).relu()
        return OPS.dequantize_per_tensor.tensor(OPS.quantize_per_tensor.tensor(y, *held), *held)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(4, 64),)
