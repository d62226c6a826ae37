"""Warms the caches and lazy imports of quantizing and lowering, before the warm process forks any batch."""

import importlib
import tempfile
from pathlib import Path

import torch

from hexrig_pipeline.fast.shortcuts import lowering_shortcuts
from hexrig_pipeline.fast.tape import Tape
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.process.children import Log
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.quantize import quantize
from hexrig_pipeline.qnn.targets import compiler_spec

SOC = "SM8650"
SDK = "2.51.0"
RECIPE: Recipe = {
    "precision": "8a8w",
    "per_channel_conv": True,
    "per_channel_linear": False,
    "per_channel_embedding": False,
    "block_size": 16,
    "observer": "default",
    "symmetric_activations": False,
    "float_ops": [],
    "module_precisions": [],
    "cpu_ops": [],
    "online_prepare": False,
    "dlbc": False,
    "linear_to_conv2d": False,
    "disabled_passes": [],
    "delegate_mutable_buffers": False,
    "share_weights": False,
    "shared_buffer": False,
}


def rehearse() -> None:
    """Quantizes and lowers a tiny module. A tape stands in for the SDK, which the warm process must not load."""
    importlib.import_module("hexrig_pipeline.fast.shared")
    inputs = (torch.ones(1, 2, 3, 3),)
    exported = torch.export.export(torch.nn.Conv2d(2, 2, 1).eval(), inputs, strict=True)
    log = Log(Path(tempfile.gettempdir()), b"")
    with log.file, lowering_shortcuts(), Tape(lambda: log, SDK).recording():
        quantized = quantize(exported, [inputs], RECIPE, SOC)
        Lowering().run(quantized, inputs, compiler_spec(RECIPE, SOC), RECIPE, lambda: log)
