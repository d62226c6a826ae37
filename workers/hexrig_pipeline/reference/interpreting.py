"""Runs a graph node by node in PyTorch, for the measurements that change or watch its values."""

import torch
from torch.fx import Interpreter
from torch.utils import _pytree as pytree

from hexrig_pipeline.case.cases import Sample, copied


def tensor_outputs(interpreter: Interpreter, sample: Sample) -> list[torch.Tensor]:
    """Runs an interpreter on a copy of a sample, and gives those of its outputs that are tensors."""
    with torch.no_grad():
        outputs = interpreter.run(*copied(sample), enable_io_processing=False)
    return [leaf for leaf in pytree.tree_leaves(outputs) if isinstance(leaf, torch.Tensor)]
