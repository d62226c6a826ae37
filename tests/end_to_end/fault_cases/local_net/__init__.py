import torch


class Detector(torch.nn.Conv2d):
    pass
