import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()

    def forward(self, x, e):
        return torch.cat([e, x]).relu()


def inputs():
    return (torch.randn(4, 16), torch.randn(0, 16))
