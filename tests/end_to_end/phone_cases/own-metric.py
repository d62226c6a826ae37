import torch

expect = {"metrics": {"top1": {"min": 0.75, "max": 0.75}}}


class Model(torch.nn.Module):
    def forward(self, x):
        return x + x


def inputs():
    return [(row[None],) for row in torch.eye(4)]


def labels():
    return [0, 1, 2, 0]


def metric(outputs, labels):
    return {"top1": (torch.cat(outputs).argmax(1) == torch.tensor(labels)).float().mean()}
