"""A case file: a healthy network of 38 ops, but for an upsampling in its middle that the HTP gets wrong."""

import torch


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = torch.nn.Conv2d(16, 16, 3, padding=1)
        self.second = torch.nn.Conv2d(16, 16, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.second(torch.relu(self.first(x))))


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = torch.nn.Conv2d(3, 16, 3, padding=1)
        self.encoder = torch.nn.Sequential(*(Block() for _ in range(4)))
        self.decoder = torch.nn.Sequential(*(Block() for _ in range(3)))
        self.head = torch.nn.Conv2d(16, 4, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = self.encoder(self.stem(image))
        larger = torch.nn.functional.interpolate(features, size=(10, 13), mode="nearest")
        classes: torch.Tensor = self.head(self.decoder(larger))
        return classes


def inputs() -> tuple[torch.Tensor, ...]:
    return (torch.randn(1, 3, 5, 7),)
