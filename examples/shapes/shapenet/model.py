"""The network."""

import torch
from torch import nn

from shapenet.data import SHAPES

MEAN, SPREAD = 0.2, 0.6


class ShapeNet(nn.Module):
    """Gives a score for each shape."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(1, 8, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU()),
        )
        self.head = nn.Linear(16, len(SHAPES))

    def forward(self, picture: torch.Tensor) -> torch.Tensor:
        """Scores a batch of pictures."""
        features = self.features((picture - MEAN) / SPREAD)
        scores: torch.Tensor = self.head(features.mean((2, 3)))
        return scores
