"""The project's case: the trained network, judged by its top-1 accuracy on pictures that it has not seen."""

from pathlib import Path

import torch
from shapenet.data import pictures
from shapenet.model import ShapeNet

from hexrig_pipeline.metrics import top_k_accuracy

files = ["shapenet", "weights/*.pt"]
expect = {"metrics": {"top1": {"min": 0.8, "max_drop": 0.02}}}

PICTURES, LABELS = pictures(400, seed=0)
BATCH = 8


def Model():
    net = ShapeNet()
    net.load_state_dict(torch.load(Path(__file__).parent / "weights" / "shapenet.pt"))
    return net.eval()


def inputs():
    return [(batch,) for batch in PICTURES.split(BATCH)]


def calibration():
    return [(batch,) for batch in pictures(64, seed=1)[0].split(BATCH)]


def labels():
    return LABELS.split(BATCH)


def metric(outputs, labels):
    return {"top1": top_k_accuracy(outputs, labels)}
