"""Executions and toolchains for the agent's tests, and runners small enough to be shell scripts."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hexrig.observation import Tensor, TensorType
from hexrig.toolchain import RUNNER
from hexrig.work import Execution
from hexrig_agent.attempt import Order
from hexrig_agent.transfer import HostFile
from hexrig_runner import driver

SAMPLES = ([np.arange(4, dtype="float32")], [np.ones(4, dtype="float32")])
OUTPUTS = (TensorType(dtype="float32", shape=(4,)),)

# Gives each sample's input back as its output.
ECHO = """
sample=0
while read -r name; do
    cp "$name" "outputs/output_${sample}_0.raw"
    sample=$((sample + 1))
done <input_list.txt
echo "ran $*"
"""
HANG = "echo before the hang; exec sleep 600"
# Runs once the test has made GO.
GO = "/data/local/tmp/go"
WAITING = "/data/local/tmp/waiting"
GATED = f": >{WAITING}; while [ ! -f {GO} ]; do sleep 0.02; done; {ECHO}"


class Store:
    """Artifacts in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()

    def put(self, data: bytes) -> HostFile:
        path = self.folder / hashlib.sha256(data).hexdigest()
        path.write_bytes(data)
        return HostFile.at(path)

    def toolchain(self, script: str, runner: str = RUNNER) -> dict[str, HostFile]:
        return {runner: self.put(f"#!/system/bin/sh\n{script}\n".encode()), "libQnnHtp.so": self.put(b"htp")}

    def execution(
        self,
        cell: int = 1,
        program: bytes = b"program",
        samples: Sequence[Sequence[np.ndarray]] = SAMPLES,
        outputs: Sequence[TensorType] = OUTPUTS,
    ) -> Execution:
        tensors = [
            [Tensor(dtype=str(array.dtype), shape=array.shape, data=self.put(array.tobytes()).blob) for array in sample]
            for sample in samples
        ]
        return Execution(
            cell=cell,
            case="my/case",
            soc="SM8650",
            program=self.put(program).blob,
            samples=tensors,
            outputs=outputs,
        )

    def order(
        self, toolchain: Mapping[str, HostFile], execution: Execution | None = None, timeout_s: float = 600
    ) -> Order:
        execution = execution or self.execution()
        files = {name: HostFile(blob, self.folder / blob.digest) for name, blob in driver.files(execution).items()}
        return Order(execution, files, toolchain, timeout_s)
