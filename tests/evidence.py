"""Observations made from arrays, for tests of the rules and of the service."""

import hashlib

import numpy as np

from hexrig.observation import (
    Blob,
    CompileObservation,
    ExecuteObservation,
    Failure,
    Lowering,
    Output,
    Reference,
    Sample,
    Tensor,
    TensorType,
    ToolchainFacts,
)

SIGNAL = np.linspace(-2, 2, 64, dtype=np.float32).reshape(4, 16)
FACTS = ToolchainFacts(executorch="1.6.0", executorch_commit="abc123", torch="2", torchao="0", sdk_build_id="v2.51")


class Evidence:
    """Makes observations, and keeps their artifacts."""

    def __init__(self):
        self.artifacts = {}

    def read(self, blob):
        return self.artifacts[blob.digest]

    def blob(self, data):
        data = data.encode() if isinstance(data, str) else data
        digest = hashlib.sha256(data).hexdigest()
        self.artifacts[digest] = data
        return Blob(digest=digest, size=len(data))

    def tensor(self, array):
        array = np.asarray(array)
        return Tensor(dtype=array.dtype.name, shape=array.shape, data=self.blob(array.tobytes()))

    def compiled(self, log="", **changes):
        reference = Reference(float_value=self.tensor(SIGNAL))
        observation = {
            "log": self.blob(log),
            "toolchain": FACTS,
            "lowering": Lowering(partitions=1),
            "program": self.blob("a program"),
            "program_outputs": (TensorType(dtype="float32", shape=SIGNAL.shape),),
            "outputs": (Output(name="output", op="aten.mul.Tensor", position=0),),
            "samples": (Sample(inputs=(self.tensor(SIGNAL),), references=(reference,)),),
            "self_contained": True,
        }
        return CompileObservation(**observation | changes)

    def executed(self, output=SIGNAL, **changes):
        return ExecuteObservation(**{"executor": "emulator", "outputs": ((self.tensor(output),),)} | changes)

    def failed(self, stage, cause="exception", message="RuntimeError: it broke", log=""):
        facts = {"failure": Failure(stage=stage, cause=cause, message=message), "log": self.blob(log)}
        if stage == "execute":
            return ExecuteObservation(executor="emulator", **facts)
        return CompileObservation(toolchain=FACTS, self_contained=stage != "case", **facts)
