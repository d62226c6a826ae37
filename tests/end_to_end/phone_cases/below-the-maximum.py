import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()

    def forward(self, x):
        return x.relu() + 1


def inputs():
    return (torch.randn(4, 16),)


def dynamic_shapes():
    return ({0: torch.export.Dim("b", min=2, max=8)},)
