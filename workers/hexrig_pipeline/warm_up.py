"""Does once, in the warm process, the set-up that torch and ExecuTorch put off until first use."""

import importlib
import os

import torch

from hexrig_pipeline.fast.known_builds import is_audited
from hexrig_pipeline.fast.shortcuts import import_executorch_quickly


def warm_up() -> None:
    """Imports torch and ExecuTorch and runs a tiny module through them, so that no batch pays for that."""
    # Thread pools do not survive a fork, and the worker already runs a batch on each core.
    torch.set_num_threads(1)
    # torch makes its pool anew at the first use after a fork, and fails if two of a case's threads do that at once.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(torch.get_num_threads()))
    # ExecuTorch turns it off on AMD hosts, where it crashes. Doing so everywhere keeps references alike.
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    if is_audited():
        import_executorch_quickly()
    importlib.import_module("executorch.runtime").Runtime.get()
    importlib.import_module("hexrig_pipeline.batch")
    if is_audited():
        importlib.import_module("hexrig_pipeline.fast.rehearsal").rehearse()
    else:
        # Lowering would load an SDK.
        torch.export.export(torch.nn.ReLU(), (torch.zeros(1),), strict=True)
    torch.compiler.reset()
