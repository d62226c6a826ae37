import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()

    def forward(self, x):
        y = x.relu()
        return torch.masked_select(y, x > 0)


def inputs():
    return (torch.randn(4, 16),)


expect = {"cpu_ops": ["masked_select"]}
