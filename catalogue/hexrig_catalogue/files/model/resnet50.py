"""ResNet-50 for ImageNet, on four photographs that scikit-image ships."""

from typing import Any

import timm
import torch
from PIL import Image
from skimage import data

NAME = "timm/resnet50.a1_in1k"
expect = {"task": "classification"}


def Model() -> Any:  # noqa: N802 - the name that a case file must define
    return timm.create_model(f"hf-hub:{NAME}", pretrained=True)


def inputs() -> list[tuple[torch.Tensor, ...]]:
    photos = (data.chelsea(), data.coffee(), data.rocket(), data.astronaut())
    prepare = timm.data.create_transform(224, crop_pct=0.95, interpolation="bicubic")
    return [(prepare(Image.fromarray(photo))[None],) for photo in photos]
