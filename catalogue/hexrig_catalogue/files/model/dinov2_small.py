"""DINOv2, a vision transformer, embedding four photographs that scikit-image ships."""

import torch
import transformers
from skimage import data

NAME = "facebook/dinov2-small"
expect = {"task": "embedding"}


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(NAME, attn_implementation="eager")

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.encoder(pixels).pooler_output


def inputs() -> list[tuple[torch.Tensor, ...]]:
    photos = (data.chelsea(), data.coffee(), data.rocket(), data.astronaut())
    prepare = transformers.AutoImageProcessor.from_pretrained(NAME)
    return [(prepare(photo, return_tensors="pt").pixel_values,) for photo in photos]
