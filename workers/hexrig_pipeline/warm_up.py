"""Does once, in the warm process, the set-up that torch and ExecuTorch put off until first use."""

import importlib
import os

import torch

from hexrig_pipeline.fast.shortcuts import import_executorch_quickly
from hexrig_pipeline.qnn import backend

# A build can compile nothing without these, so it had better fail at once.
NEEDED = ("QnnManager", "QnnQuantizer", "to_edge_transform_and_lower_to_qnn")


def warm_up() -> None:
    """Imports torch and ExecuTorch and runs a tiny module through them, so that no batch pays for that."""
    # Thread pools do not survive a fork, and the worker already runs a batch on each core.
    torch.set_num_threads(1)
    # torch makes its pool anew at the first use after a fork, and fails if two of a case's threads do that at once.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(torch.get_num_threads()))
    # ExecuTorch turns it off on AMD hosts, where it crashes. Doing so everywhere keeps references alike.
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    import_executorch_quickly()
    backend.Runtime.get()
    for name in NEEDED:
        getattr(backend, name)
    importlib.import_module("hexrig_pipeline.batch")
    importlib.import_module("hexrig_pipeline.fast.rehearsal").rehearse()
    torch.compiler.reset()
