"""Draws labelled pictures of shapes."""

import torch

SHAPES = ("disc", "ring", "square", "cross")
SIZE = 24
NOISE = 0.45


def pictures(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives noisy pictures with one channel, and the index of each one's shape."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(len(SHAPES), (count,), generator=generator)
    centres = SIZE / 2 + 6 * (torch.rand(2, count, 1, 1, generator=generator) - 0.5)
    radii = 5 + 3 * torch.rand(count, 1, 1, generator=generator)
    steps = torch.arange(SIZE)
    down, across = (steps[:, None] - centres[0]).abs() / radii, (steps - centres[1]).abs() / radii
    from_centre, from_edge = torch.hypot(down, across), torch.maximum(down, across)
    masks = [
        from_centre < 1,
        (from_centre < 1) & (from_centre > 0.6),
        from_edge < 0.9,
        (from_edge < 1) & (torch.minimum(down, across) < 0.3),
    ]
    drawn = torch.stack(masks)[labels, torch.arange(count)].float()
    return (drawn + NOISE * torch.randn(drawn.shape, generator=generator))[:, None], labels
