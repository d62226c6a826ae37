"""Warms the caches and lazy imports of quantizing and lowering, before the warm process forks any batch."""

import importlib
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import torch

from hexrig_pipeline.fast.constraints import checking_each_target
from hexrig_pipeline.fast.reads import Reads
from hexrig_pipeline.fast.shortcuts import lowering_shortcuts
from hexrig_pipeline.fast.tape import Tape
from hexrig_pipeline.messages.definitions import Recipe
from hexrig_pipeline.process.children import Log
from hexrig_pipeline.process.state import Target
from hexrig_pipeline.qnn.lower import Lowering
from hexrig_pipeline.qnn.quantize import quantize

# Far apart, so that hardly any question about a target gets one answer from both.
TARGETS = (Target(0, "SM8350", "2.0.0", "", emulate=False), Target(1, "SM8850", "2.99.0", "", emulate=False))
# It asks for the SDK's version in every lowering, and keeps nothing of the answer.
USUAL_ASKER = "recompose_hadamard.py"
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

T = TypeVar("T")


class _DependsOnTarget(BaseException):
    """The backend asked something about the target, and might remember the answer for every batch to come."""


class _NoTargets:
    def __init__(self) -> None:
        self.targets = list(TARGETS)

    def decide(self, question: Callable[[Target], T]) -> T:
        first, last = map(question, TARGETS)
        stack = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
        if first != last and not any(file.endswith(USUAL_ASKER) for file in stack):
            raise _DependsOnTarget
        return last

    def load_own_sdk(self) -> None:
        raise _DependsOnTarget

    def keep_only(self, targets: list[Target], why: str) -> None:
        raise _DependsOnTarget


def rehearse() -> None:
    """Quantizes and lowers a tiny module, as far as a patched backend lets it.

    A tape stands in for the SDK, which the warm process must not load.
    """
    importlib.import_module("hexrig_pipeline.fast.cross_check")
    inputs = (torch.ones(1, 2, 3, 3),)
    exported = torch.export.export(torch.nn.Conv2d(2, 2, 1).eval(), inputs, strict=True)
    log, nobody = Log(Path(tempfile.gettempdir()), b""), _NoTargets()
    tape = Tape(lambda: log)
    reads = Reads(nobody, tape, RECIPE)
    with (
        suppress(Exception, SystemExit, _DependsOnTarget),
        log.file,
        lowering_shortcuts(),
        tape.recording(),
        reads.noticed(),
    ):
        with checking_each_target(nobody, None):
            quantized = quantize(exported, [inputs], RECIPE, reads.soc())
        Lowering().run(quantized, inputs, reads.spec(), RECIPE, lambda: log)
