"""A small program from the real QNN compiler, with samples for it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from hexrig.observation import TensorType
from hexrig.toolchain import HOST_LIBRARIES

COMPILE = """
import torch
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils

class Model(torch.nn.Module):
    def forward(self, a, b):
        return torch.relu(a - b), a * b

htp = utils.generate_htp_compiler_spec(True)
spec = utils.generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, htp)
edge = utils.to_edge_transform_and_lower_to_qnn(Model(), (torch.ones(2, 8), torch.ones(2, 8)), spec)
open("program.pte", "wb").write(edge.to_executorch().buffer)
"""
SAMPLES = np.random.default_rng(0).normal(size=(3, 2, 2, 8)).astype("float32")
OUTPUTS = [TensorType(dtype="float32", shape=(2, 8))] * 2


def compile_program(sdk: Path, folder: Path) -> bytes:
    environment = {"QNN_SDK_ROOT": str(sdk), "LD_LIBRARY_PATH": str(sdk / HOST_LIBRARIES)}
    subprocess.run([sys.executable, "-c", COMPILE], cwd=folder, env=os.environ | environment, check=True)
    return (folder / "program.pte").read_bytes()
