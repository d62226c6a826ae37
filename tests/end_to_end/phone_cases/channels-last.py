import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.c = torch.nn.Conv2d(4, 8, 3).to(memory_format=torch.channels_last)

    def forward(self, x):
        return self.c(x).relu()


def inputs():
    return (torch.randn(1, 4, 7, 6),)
