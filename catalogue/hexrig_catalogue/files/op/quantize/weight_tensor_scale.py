"""A weight that is stored as integers, with a scale and a zero point that are tensors."""

import torch
import torch.ao.quantization.fx._decomposed

OPS = torch.ops.quantized_decomposed


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Buffer(torch.randint(0, 256, (64,), dtype=torch.uint8))
        self.scale = torch.nn.Buffer(torch.tensor(0.03125))
        self.zero_point = torch.nn.Buffer(torch.tensor(128))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + OPS.dequantize_per_tensor.tensor(self.weight, self.scale, self.zero_point, 0, 255, torch.uint8)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(4, 64),)
