"""Defines one ordinary module for each kind of fault in `suite:op-faults`, under the id of the case that found it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed
from torch import nn, randn
from torch.nn import functional as F

QUANTIZED = torch.ops.quantized_decomposed


@dataclass
class Check:
    """A module with the inputs and the precision at which it shows a fault."""

    name: str
    precision: str
    module: nn.Module
    inputs: tuple[torch.Tensor, ...]

    @property
    def folds_quantize_ops(self) -> bool:
        """Tells whether it is lowered with the backend's pass FoldQDQ, as all checks but one are."""
        return self.name != "op/quantize/per-channel-output"


class Apply(nn.Module):
    """Calls a function, after a convolution if it is given one."""

    def __init__(self, function: Callable[..., Any], first: nn.Module | None = None) -> None:
        super().__init__()
        self.function = function
        self.first = first

    def forward(self, x: torch.Tensor, *others: torch.Tensor) -> Any:
        """Calls the function. Only its first input goes through the convolution."""
        return self.function(x if self.first is None else self.first(x), *others)


class Spectrogram(nn.Module):
    """Takes a short-time Fourier transform, with a window that it holds as a buffer."""

    def __init__(self) -> None:
        super().__init__()
        self.window = nn.Buffer(torch.linspace(0.2, 1, 16))

    def forward(self, sound: torch.Tensor) -> torch.Tensor:
        """Gives the transform as pairs of real numbers."""
        return torch.stft(sound, 16, 8, 16, self.window, center=False, return_complex=False)


class OwnEncodings(nn.Module):
    """Gives a function the buffers that the quantize ops take."""

    def __init__(self, function: Callable[[Any, torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.function = function
        self.scale, self.zero = nn.Buffer(torch.tensor(0.03125)), nn.Buffer(torch.tensor(128))
        self.scales, self.zeros = nn.Buffer(torch.linspace(0.02, 0.05, 4)), nn.Buffer(torch.zeros(4, dtype=torch.int64))
        self.weight = nn.Buffer(torch.arange(64, dtype=torch.uint8))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Calls the function with this module and the input."""
        return self.function(self, x)


def by_channel(own: Any, x: torch.Tensor) -> Any:
    """Quantizes and dequantizes by channel, before a ReLU."""
    encoding = (own.scales, own.zeros, 0, -127, 127, torch.int8)
    return QUANTIZED.dequantize_per_channel(QUANTIZED.quantize_per_channel(x, *encoding), *encoding).relu()


def output_by_channel(own: Any, x: torch.Tensor) -> Any:
    """Quantizes by channel, and gives the integers as the output."""
    return QUANTIZED.quantize_per_channel(x, own.scales, own.zeros, 0, -127, 127, torch.int8)


def by_tensor_scale(own: Any, x: torch.Tensor) -> Any:
    """Quantizes and dequantizes twice: with a constant scale, and after a ReLU with one that is a tensor."""
    fixed, held = (0.03125, 128, 0, 255, torch.uint8), (own.scale, own.zero, 0, 255, torch.uint8)
    y = QUANTIZED.dequantize_per_tensor.default(QUANTIZED.quantize_per_tensor.default(x, *fixed), *fixed).relu()
    return QUANTIZED.dequantize_per_tensor.tensor(QUANTIZED.quantize_per_tensor.tensor(y, *held), *held)


def with_integer_weight(own: Any, x: torch.Tensor) -> Any:
    """Adds an integer weight that is dequantized with a scale that is a tensor."""
    return x + QUANTIZED.dequantize_per_tensor.tensor(own.weight, own.scale, own.zero, 0, 255, torch.uint8)


class AlwaysTraining(nn.BatchNorm2d):
    """A batch norm that uses the batch's own statistics even in eval mode."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Normalizes the input as in training."""
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, training=True)


def after_conv(function: Callable[..., Any]) -> nn.Module:
    """Puts a convolution before a function, so that its input is in the backend's own layout.

    The convolution makes [1, 8, 7, 9] of [1, 4, 9, 11].
    """
    return Apply(function, nn.Conv2d(4, 8, 3, bias=False))


def varied(module: nn.Module) -> nn.Module:
    """Fills a module's parameters and buffers with random positive values.

    Default slopes and statistics are all alike, which hides a wrong axis.
    """
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.1, 2)
    return module


def with_weights(module: nn.Module) -> nn.Module:
    """Draws a module's weights from the normal distribution.

    Default weights have one range in every channel, which hides a wrong scale.
    """
    for tensor in module.state_dict().values():
        tensor.normal_()
    return module


def checks() -> list[Check]:
    """Lists every check, with the same weights and inputs each time."""
    torch.manual_seed(0)
    dividends, divisors = torch.randint(14, (4, 16)) - 6.625, torch.randint(3, (4, 16)) + 1.0
    image, wide, cube, rows = randn(1, 4, 9, 11), randn(1, 8, 13, 11), randn(3, 5, 7), randn(4, 64)
    volume, small = randn(1, 4, 6, 7, 5), randn(1, 8, 5, 7)
    table: list[tuple[Any, ...]] = [
        ("control", "fp16", after_conv(F.relu), image),
        ("control", "8a8w", after_conv(F.relu), image),
        # New rows go last, so that the others keep their inputs and figures.
        ("op/gt/after-conv", "fp16", after_conv(lambda x, y: x > y), image, randn(9)),
        ("op/rsub/alpha", "fp16", Apply(lambda x, y: torch.rsub(x, y, alpha=2.5)), rows, randn(4, 64)),
        ("op/pow/scalar-base", "8a8w", Apply(lambda x: 2.0**x), rows.clamp(-2, 2)),
        ("op/remainder/signed", "8a8w", Apply(torch.remainder), dividends, divisors),
        ("op/conv2d/wide-padding-bias", "fp16", nn.Conv2d(8, 8, 3, padding=(4, 3)), wide),
        ("op/conv_transpose2d/groups", "8a8w", with_weights(nn.ConvTranspose2d(8, 8, 3, groups=2)), small),
        ("op/conv_transpose3d/padded", "fp16", nn.ConvTranspose3d(4, 4, (3, 2, 3), padding=(1, 0, 1)), volume),
        ("op/avg_pool2d/ceil-negative", "fp16", nn.AvgPool2d(2, 2, ceil_mode=True), image),
        ("op/max_pool2d/ceil-padding-negative", "fp16", nn.MaxPool2d(3, 3, 1, ceil_mode=True), image),
        ("op/cdist/euclidean", "8a8w", Apply(torch.cdist), randn(1, 5, 8), randn(1, 7, 8)),
        (
            "op/scaled_dot_product_attention/causal",
            "8a8w",
            Apply(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True)),
            *randn(3, 1, 2, 7, 16).clone(),
        ),
        ("op/avg_pool3d/padding", "fp16", nn.AvgPool3d(2, 2, 1), volume),
        ("op/max_pool3d/plain", "fp16", nn.MaxPool3d(2, 2), volume),
        ("op/adaptive_max_pool2d/uneven", "fp16", nn.AdaptiveMaxPool2d((5, 4)), wide),
        ("op/upsample_nearest2d/odd-rank4", "fp16", nn.Upsample((10, 13)), small),
        ("op/upsample_bilinear2d/fraction-centres", "fp16", nn.Upsample(scale_factor=1.5, mode="bilinear"), small),
        ("op/batch_norm/rank2-no-affine", "fp16", varied(nn.BatchNorm1d(8, affine=False)), randn(5, 8)),
        ("op/batch_norm/batch-statistics", "fp16", varied(nn.BatchNorm2d(8, track_running_stats=False)), small),
        ("op/batch_norm/rank4-affine", "8a8w", varied(nn.BatchNorm2d(8)), small),
        ("op/group_norm/rank3-groups=8", "fp16", varied(nn.GroupNorm(8, 8)), randn(2, 8, 19)),
        ("op/stft/plain", "fp16", Spectrogram(), randn(1, 64)),
        ("op/index/second-int32", "fp16", Apply(lambda x, i: x[:, i]), cube, torch.tensor([2, 0, 1, 2]).int()),
        (
            "op/scatter_value/dim-0",
            "8a8w",
            Apply(lambda x, i: x.scatter(0, i, 0.5)),
            randn(3, 5),
            torch.tensor([[2, 0, 1], [1, 2, 0]]),
        ),
        ("op/add/scalar-alpha", "fp16", Apply(lambda x: torch.ops.aten.add.Scalar(x, 0.5, 3)), rows),
        ("op/maximum/after-conv-channels", "fp16", after_conv(torch.maximum), image, randn(8, 1, 1)),
        ("op/mean/rank0", "fp16", Apply(lambda x: x.mean(dim=None)), torch.tensor(3.0)),
        ("op/conv2d/padding-same-k=4", "fp16", nn.Conv2d(8, 8, 4, padding="same"), wide),
        ("op/max_pool2d/default-stride-negative", "fp16", Apply(lambda x: F.max_pool2d(x, 2)), image),
        ("op/conv2d/weight-input", "fp16", Apply(F.conv2d), wide, randn(4, 8, 3, 3)),
        ("op/conv2d/unbatched", "8a8w", nn.Conv2d(8, 4, 3, padding=1, bias=False), randn(8, 9, 7)),
        ("op/conv2d/depthwise-multiplier", "8a8w", nn.Conv2d(8, 16, 3, padding=1, groups=8, bias=False), wide),
        ("op/linear/rank5-bias", "8a8w", nn.Linear(33, 8), randn(2, 2, 3, 2, 33)),
        ("op/conv_transpose2d/depthwise", "8a8w", nn.ConvTranspose2d(8, 8, 3, 2, groups=8), small),
        ("op/conv_transpose3d/strided", "fp16", nn.ConvTranspose3d(4, 4, (3, 2, 3), (2, 1, 2)), volume),
        ("op/matmul/vector-first-input", "fp16", Apply(torch.matmul), randn(33), randn(33, 7)),
        ("op/linear/hadamard", "8a8w", hadamard_layer(), randn(1, 5, 8)),
        ("op/adaptive_avg_pool2d/uneven", "fp16", nn.AdaptiveAvgPool2d((5, 4)), wide),
        ("op/adaptive_avg_pool3d/size-4x3x3", "fp16", nn.AdaptiveAvgPool3d((4, 3, 3)), randn(1, 4, 6, 8, 4)),
        ("op/layer_norm/rank2-no-affine", "8a8w", Apply(lambda x: torch.ops.aten.layer_norm(x, [8])), randn(5, 8)),
        ("op/min/dim-last-drop", "fp16", Apply(lambda x: tuple(x.min(-1))), cube),
        ("op/max/dim-rank1-drop", "fp16", Apply(lambda x: tuple(x.max(0))), randn(67)),
        ("op/slice/open-after-conv", "fp16", after_conv(lambda x: torch.ops.aten.slice(x, -1, None, None, 2)), image),
        (
            "op/scatter_add/dim-0",
            "fp16",
            Apply(lambda x, i, y: x.scatter_add(0, i, y)),
            randn(3, 5),
            torch.tensor([[2, 0, 1], [1, 2, 0]]),
            randn(2, 3),
        ),
        ("op/full_like/added", "fp16", Apply(lambda x, y: x + torch.full_like(y, -2.5)), cube, randn(3, 5, 7)),
        ("op/isinf/mixed", "fp16", Apply(torch.isinf), torch.tensor([[1.0, torch.inf, -2.0, 0.0]] * 2)),
        ("op/sum/dim-none-drop", "fp16", Apply(lambda x: x.sum(dim=None)), cube),
        ("op/amin/after-conv-channels-drop", "fp16", after_conv(lambda x: x.amin(1)), image),
        ("op/instance_norm/rank3-affine", "fp16", nn.InstanceNorm1d(8, affine=True), randn(2, 8, 19)),
        ("op/batch_norm/training", "fp16", varied(AlwaysTraining(8)), randn(2, 8, 5, 7)),
        ("op/quantize/per-channel", "fp16", OwnEncodings(by_channel), rows),
        ("op/quantize/tensor-scale", "fp16", OwnEncodings(by_tensor_scale), rows),
        ("op/quantize/weight-tensor-scale", "fp16", OwnEncodings(with_integer_weight), rows),
        ("op/hardswish/rank5", "fp16", nn.Hardswish(), volume),
        ("op/selu/after-conv", "8a8w", after_conv(F.selu), image),
        ("op/sign/rank5", "fp16", Apply(torch.sign), randn(2, 3, 2, 5, 3)),
        ("op/view/to-rank5", "8a8w", Apply(lambda x: x.view(2, 3, 2, 5, 3)), randn(12, 15)),
        ("op/pad/replicate-2d", "fp16", nn.ReplicationPad2d((1, 2, 3, 0)), small),
        ("op/pad/constant-zero-negative", "fp16", Apply(lambda x: torch.constant_pad_nd(x, [1, 2], 0)), small),
        ("op/pad/circular-2d", "8a8w", nn.CircularPad2d((1, 2, 3, 0)), small),
        ("op/roll/rank3-shift=2", "fp16", Apply(lambda x: x.roll(2, -1)), cube),
        ("op/log_sigmoid/after-conv", "8a8w", after_conv(F.logsigmoid), image),
        ("op/exp2/rank2", "fp16", Apply(torch.exp2), rows),
        ("op/cumsum/dim-middle", "8a8w", Apply(lambda x: x.cumsum(-2)), 3 * torch.rand(3, 5, 7) - 1),
        ("op/topk/three-largest", "fp16", Apply(lambda x: tuple(x.topk(3))), cube),
        ("op/topk/three-largest", "8a8w", Apply(lambda x: tuple(x.topk(3))), cube),
        ("op/index/negative", "8a8w", Apply(lambda x, i: x[i]), cube, torch.tensor([-1, 0])),
        ("op/selu/rank2", "fp16", nn.SELU(), rows),
        ("op/round/halves", "8a8w", Apply(torch.round), torch.randint(18, (64,)) - 8.5),
        ("op/clamp/min-only-after-conv", "8a8w", after_conv(lambda x: x.clamp(min=0.25)), image),
        ("op/prelu/channels-rank4", "fp16", varied(nn.PReLU(8)), small),
        ("op/quantize/per-channel-output", "fp16", OwnEncodings(output_by_channel), rows),
        (
            "op/to/unsqueezed-mask-times",
            "8a8w",
            Apply(lambda x, mask: x * mask[..., None].float()),
            randn(1, 16, 8),
            torch.randint(2, (1, 16)),
        ),
        ("op/to/int32-to-quantized", "8a8w", Apply(lambda x: x.float()), torch.randint(-20, 21, (4, 16)).int()),
    ]
    return [
        Check(name, precision, module, tuple(x.clone() for x in inputs)) for name, precision, module, *inputs in table
    ]


def hadamard_layer() -> nn.Module:
    """Makes a linear layer whose weight is the 8×8 Hadamard matrix."""
    layer, two = nn.Linear(8, 8, bias=False), torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    layer.weight = nn.Parameter(two.kron(two).kron(two))
    return layer
