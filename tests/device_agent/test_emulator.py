"""A program from the real QNN compiler, through adbd and either runner, on the real HTP emulator."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hexrig import __version__
from hexrig.judging.etdump import TOTAL
from hexrig.judging.lab_faults import diagnostics_of, lab_fault
from hexrig.judging.timed_runs import latency_of
from hexrig.latency import LatencyRequest
from hexrig.observation import Cause, Executor
from hexrig.toolchain import BACKEND, OWN_RUNNER, RUNNER, RUNNERS, sdk_android_files
from hexrig_agent.transfer import HostFile
from hexrig_cli.lab.toolchain_files import android_build_files
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.phone import VirtualPhone
from tests.device_agent.bench import Bench, Outcome
from tests.device_agent.small_program import OUTPUTS, SAMPLES, compile_program

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def program(full_sdk: Path, tmp_path_factory: pytest.TempPathFactory) -> bytes:
    return compile_program(full_sdk, tmp_path_factory.mktemp("program"))


@pytest.fixture
def bench(adb_lab: AdbLab, emulator_phone: VirtualPhone, tmp_path: Path) -> Bench:
    return Bench(adb_lab, emulator_phone, tmp_path)


@pytest.fixture
def toolchain(runner: str, android_build: Path, executorch_build: Path, full_sdk: Path) -> dict[str, HostFile]:
    paths = [*android_build_files(android_build if runner == OWN_RUNNER else executorch_build).values()]
    paths += [full_sdk / path for path in sdk_android_files(75).values()]
    return {path.name: HostFile.at(path) for path in paths}


either_runner = pytest.mark.parametrize("runner", RUNNERS)
own_runner = pytest.mark.parametrize("runner", [OWN_RUNNER])


def run(bench: Bench, toolchain: dict[str, HostFile], program: bytes) -> Outcome:
    return bench.run(bench.store.order(toolchain, bench.store.execution(1, program, SAMPLES, OUTPUTS)))


@either_runner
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


def timed(bench: Bench, toolchain: dict[str, HostFile], program: bytes, per_op: bool) -> Outcome:
    bench.identity = bench.identity.model_copy(update={"executor": Executor.DEVICE})
    order = bench.store.order(toolchain, bench.store.execution(1, program, SAMPLES, OUTPUTS))
    return bench.run(replace(order, latency=LatencyRequest(warm_up=2, samples=3, per_op=per_op)))


@either_runner
def test_timed_run_gives_its_samples(bench: Bench, toolchain: dict[str, HostFile], program: bytes) -> None:
    outcome = timed(bench, toolchain, program, per_op=False)
    latency = latency_of(outcome.observation.timed_run, outcome.read)
    assert (len(latency.samples_ms), latency.temperature_before_c, latency.temperature_after_c) == (3, 29, 29)
    assert outcome.observation.outputs == run(bench, toolchain, program).observation.outputs


@own_runner
def test_own_runner_gives_every_figure_without_a_log(
    bench: Bench, toolchain: dict[str, HostFile], program: bytes
) -> None:
    outcome = timed(bench, toolchain, program, per_op=True)
    figures, timed_run = outcome.observation.figures, outcome.observation.timed_run
    assert (figures.runner_version, len(figures.times_ms)) == (__version__, len(SAMPLES))
    latency = latency_of(timed_run, lambda blob: b"" if blob == timed_run.log else outcome.read(blob))
    assert min(latency.load_ms, latency.peak_memory_bytes, *latency.samples_ms) > 0
    assert any("aten_mul" in op.name and op.cycles for op in latency.ops)
    assert TOTAL.encode() in outcome.read(timed_run.etdump)
    assert TOTAL not in {op.name for op in latency.ops}


@pytest.mark.parametrize(
    ("runner", "lacking", "cause", "line"),
    [
        (RUNNER, BACKEND, Cause.EXIT, "CANNOT LINK EXECUTABLE"),
        (OWN_RUNNER, "libQnnHtp.so", Cause.EXIT, "Cannot Open QNN library libQnnHtp.so"),
        (OWN_RUNNER, "libQnnHtpV75Stub.so", Cause.SIGNAL, "Transport layer setup failed"),
        (OWN_RUNNER, "libQnnHtpV75Skel.so", Cause.SIGNAL, "Unable to load Skel Library"),
    ],
)
def test_missing_library_shows_in_the_log_and_is_the_labs_fault(
    bench: Bench, toolchain: dict[str, HostFile], program: bytes, lacking: str, cause: Cause, line: str
) -> None:
    del toolchain[lacking]
    outcome = run(bench, toolchain, program)
    assert outcome.observation.failure.cause is cause
    assert line in outcome.log
    assert lab_fault(outcome.observation, outcome.read)


@pytest.mark.parametrize(("runner", "words"), [(RUNNER, "exited with 1"), (OWN_RUNNER, "at the stage load_program")])
def test_program_that_does_not_parse_is_not_the_labs_fault(
    bench: Bench, toolchain: dict[str, HostFile], words: str
) -> None:
    outcome = run(bench, toolchain, b"not a program" * 10)
    assert words in outcome.observation.failure.message
    assert lab_fault(outcome.observation, outcome.read) is None
    assert diagnostics_of(outcome.observation, outcome.read)[0].kind == "program_load"


@own_runner
def test_input_that_the_program_does_not_take_is_named(
    bench: Bench, toolchain: dict[str, HostFile], program: bytes
) -> None:
    outcome = bench.run(
        bench.store.order(toolchain, bench.store.execution(1, program, SAMPLES.astype("int32"), OUTPUTS))
    )
    assert "at the stage input: input 0 of forward is int32[2, 8]" in outcome.observation.failure.message
    assert diagnostics_of(outcome.observation, outcome.read)[0].kind == "input_mismatch"


@own_runner
@pytest.mark.parametrize(
    ("harm", "stage"),
    [("rm input_1_0.raw", "read"), ("echo { >manifest.json", "manifest"), ("mkdir outputs/output_1_0.raw", "write")],
)
def test_file_that_the_runner_cannot_use_is_the_labs_fault(
    bench: Bench, toolchain: dict[str, HostFile], program: bytes, harm: str, stage: str
) -> None:
    # The agent's script calls `date` in the cell's folder, just before it starts the runner.
    bench.phone.set_command("date", harm)
    failure = run(bench, toolchain, program).observation.failure
    assert (failure.cause, f"at the stage {stage}" in failure.message) == (Cause.LAB, True)


@own_runner
def test_shared_buffers_are_asked_for_only_on_a_snapdragon(
    bench: Bench, toolchain: dict[str, HostFile], program: bytes
) -> None:
    bench.phone.set_command("date", "cp manifest.json /data/local/tmp")
    execution = bench.store.execution(1, program, SAMPLES, OUTPUTS).model_copy(update={"shared_buffer": True})
    for executor in (Executor.VIRTUAL, Executor.DEVICE):
        bench.identity = bench.identity.model_copy(update={"executor": executor})
        assert bench.run(bench.store.order(toolchain, execution)).observation.failure is None
        manifest = json.loads(bench.phone.path("/data/local/tmp/manifest.json").read_text())
        assert manifest["shared_buffers"] is (executor is Executor.DEVICE)
