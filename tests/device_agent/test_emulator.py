"""A program from the real QNN compiler, through adbd, on the real HTP emulator."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hexrig.judging.etdump import op_cycles
from hexrig.judging.timed_runs import latency_in
from hexrig.latency import LatencyRequest
from hexrig.observation import Cause, Executor, TensorType
from hexrig.toolchain import HOST_LIBRARIES, sdk_android_files
from hexrig_agent.transfer import HostFile
from tests.adb_lab.android import BACKEND_PATH, RUNNER_PATH
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.phone import VirtualPhone
from tests.device_agent.bench import Bench, Outcome

pytestmark = pytest.mark.real

COMPILE = """
import torch
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import utils

class Model(torch.nn.Module):
    def forward(self, a, b):
        return torch.relu(a - b), a * b

htp = utils.generate_htp_compiler_spec(True)
# Python's runtime cannot turn profiling on, as the Android runner's flag does.
spec = utils.generate_qnn_executorch_compiler_spec(QcomChipset.SM8650, htp, profile_level=2)
edge = utils.to_edge_transform_and_lower_to_qnn(Model(), (torch.ones(2, 8), torch.ones(2, 8)), spec)
open("program.pte", "wb").write(edge.to_executorch().buffer)
"""
SAMPLES = np.random.default_rng(0).normal(size=(3, 2, 2, 8)).astype("float32")
OUTPUTS = [TensorType(dtype="float32", shape=(2, 8))] * 2


@pytest.fixture(scope="module")
def program(full_sdk: Path, tmp_path_factory: pytest.TempPathFactory) -> bytes:
    folder = tmp_path_factory.mktemp("program")
    sdk = {"QNN_SDK_ROOT": str(full_sdk), "LD_LIBRARY_PATH": str(full_sdk / HOST_LIBRARIES)}
    subprocess.run([sys.executable, "-c", COMPILE], cwd=folder, env=os.environ | sdk, check=True)
    return (folder / "program.pte").read_bytes()


@pytest.fixture
def bench(adb_lab: AdbLab, emulator_phone: VirtualPhone, tmp_path: Path) -> Bench:
    return Bench(adb_lab, emulator_phone, tmp_path)


@pytest.fixture
def toolchain(android_build: Path, full_sdk: Path) -> dict[str, HostFile]:
    paths = [android_build / RUNNER_PATH, android_build / BACKEND_PATH]
    paths += [full_sdk / path for path in sdk_android_files(75).values()]
    return {path.name: HostFile.at(path) for path in paths}


def run(bench: Bench, toolchain: dict[str, HostFile], program: bytes) -> Outcome:
    return bench.run(bench.store.order(toolchain, bench.store.execution(1, program, SAMPLES, OUTPUTS)))


def test_emulators_numbers_come_back(bench: Bench, toolchain: dict[str, HostFile], program: bytes) -> None:
    outcome = run(bench, toolchain, program)
    assert outcome.observation.failure is None, outcome.log
    assert outcome.observation.executor is Executor.VIRTUAL
    found = np.array(
        [[np.frombuffer(outcome.read(tensor.data), "float32") for tensor in row] for row in outcome.observation.outputs]
    ).reshape(SAMPLES.shape)
    expected = np.array([[np.maximum(a - b, 0), a * b] for a, b in SAMPLES])
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert not np.array_equal(found, expected), "exact numbers come from the CPU, not from the HTP at fp16"


def test_timed_runs_give_every_figure(bench: Bench, toolchain: dict[str, HostFile], program: bytes) -> None:
    bench.identity = bench.identity.model_copy(update={"executor": Executor.DEVICE})
    request = LatencyRequest(warm_up=2, samples=3, per_op=True)
    order = bench.store.order(toolchain, bench.store.execution(1, program, SAMPLES, OUTPUTS))
    outcome = bench.run(replace(order, latency=request))
    timed = outcome.observation.timed_run
    latency = latency_in(outcome.read(timed.log).decode(), request, (None, None))
    assert (len(latency.samples_ms), timed.temperature_before_c, timed.temperature_after_c) == (3, 29, 29)
    assert latency.load_ms is not None
    assert outcome.observation.outputs == run(bench, toolchain, program).observation.outputs
    assert any("aten_mul" in op.name and op.cycles for op in op_cycles(outcome.read(timed.etdump)))


@pytest.mark.parametrize(
    ("lacking", "cause", "line"),
    [
        ("libqnn_executorch_backend.so", Cause.EXIT, "CANNOT LINK EXECUTABLE"),
        ("libQnnHtp.so", Cause.SIGNAL, "Cannot Open QNN library libQnnHtp.so"),
        ("libQnnHtpV75Stub.so", Cause.SIGNAL, "Transport layer setup failed"),
        ("libQnnHtpV75Skel.so", Cause.SIGNAL, "Unable to load Skel Library"),
    ],
)
def test_missing_library_shows_in_the_log(
    bench: Bench, toolchain: dict[str, HostFile], program: bytes, lacking: str, cause: Cause, line: str
) -> None:
    del toolchain[lacking]
    outcome = run(bench, toolchain, program)
    assert outcome.observation.failure.cause is cause
    assert line in outcome.log


def test_program_that_does_not_parse_exits_with_1(bench: Bench, toolchain: dict[str, HostFile]) -> None:
    outcome = run(bench, toolchain, b"not a program" * 10)
    assert outcome.observation.failure.message.endswith("exited with 1")
    assert "Failed to parse model file" in outcome.log
