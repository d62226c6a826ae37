"""Trains the network, and writes its weights. It takes about a minute."""

from pathlib import Path

import torch
from shapenet.data import pictures
from shapenet.model import ShapeNet

STEPS, BATCH = 1500, 64

torch.manual_seed(0)
net = ShapeNet()
optimizer = torch.optim.AdamW(net.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=STEPS)
for step in range(STEPS):
    # The seeds below 1,000 are kept for testing.
    batch, labels = pictures(BATCH, seed=1000 + step)
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(net(batch), labels).backward()
    optimizer.step()
    schedule.step()
torch.save(net.state_dict(), Path(__file__).parent / "weights" / "shapenet.pt")
