"""A pretrained ResNet-18 as a case file: `hexrig run examples/resnet18.py`."""

import timm
import torch


def Model() -> torch.nn.Module:  # noqa: N802 - a case file's module goes by this name
    return timm.create_model("resnet18.a1_in1k", pretrained=True)


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(1, 3, 224, 224),)
