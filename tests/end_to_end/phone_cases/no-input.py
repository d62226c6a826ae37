import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.randn(4, 16))

    def forward(self):
        return self.w.relu() + 1


def inputs():
    return ()
