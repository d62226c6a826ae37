"""Scripts of calls through adbd, on a sharded decoder from the real QNN compiler."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hexrig.judging.timed_runs import latency_of
from hexrig.latency import LatencyRequest
from hexrig.observation import Cause, Executor
from hexrig.script import Best, Cache, Cached, Call, Earlier, Given, Script, Write
from hexrig.tensors import Tensor, TensorType
from hexrig.toolchain import OWN_RUNNER, RUNNER, sdk_android_files
from hexrig.work import Execution
from hexrig_agent.transfer import HostFile
from hexrig_cli.lab.toolchain_files import android_build_files
from tests.adb_lab.lab import AdbLab
from tests.adb_lab.phone import VirtualPhone
from tests.device_agent.bench import Bench, Outcome
from tests.runner.running import program_file

pytestmark = pytest.mark.real

# The weights of `Decoder` in tests/runner/make_programs.py.
TABLE, HEAD = (wave(np.arange(44.0) ** 2).reshape(11, 4) for wave in (np.sin, np.cos))
PROMPT = np.array([[1, 8, 7]], "int32")
STEPS = 5
TOKEN = TensorType(dtype="int32", shape=(1, 1))
OUTPUTS = {
    name: tuple(TensorType(dtype="float32", shape=(1, tokens, width)) for width in (11, 4))
    for name, tokens in (("prefill", 3), ("decode", 1))
}


@pytest.fixture
def bench(adb_lab: AdbLab, emulator_phone: VirtualPhone, tmp_path: Path) -> Bench:
    return Bench(adb_lab, emulator_phone, tmp_path)


@pytest.fixture
def toolchain(android_build: Path, full_sdk: Path) -> dict[str, HostFile]:
    paths = [
        *android_build_files(android_build).values(),
        *(full_sdk / each for each in sdk_android_files(75).values()),
    ]
    return {path.name: HostFile.at(path) for path in paths}


def stored(bench: Bench, array: np.ndarray) -> Tensor:
    return Tensor(dtype=str(array.dtype), shape=array.shape, data=bench.store.put(array.tobytes()).blob)


def execution(bench: Bench, program: str, **fields: object) -> Execution:
    return bench.store.execution(1, program_file(program).read_bytes(), (), ()).model_copy(update=fields)


def decoding(bench: Bench, last_at: int = 3 + STEPS - 1) -> Execution:
    """Reads the prompt, and then feeds each best token to the next call."""
    whole = Cached(cache=0, length=8)
    inputs = [Given(tensor=stored(bench, PROMPT)), *(Best(call=n, output=0, row=-1, type=TOKEN) for n in range(STEPS))]
    calls = tuple(
        Call(method="decode" if at else "prefill", inputs=(tokens, whole), writes=(Write(output=1, cache=0, at=at),))
        for tokens, at in zip(inputs, (0, *range(3, 3 + STEPS - 1), last_at), strict=True)
    )
    cache = Cache(start=stored(bench, np.zeros((1, 8, 4), "float32")), dim=1)
    script = Script(calls=calls, caches=(cache,), prompt_from=0)
    return execution(bench, "decoder", script=script, outputs_by_method=OUTPUTS)


def arrays(outcome: Outcome) -> list[list[np.ndarray]]:
    assert outcome.observation.failure is None, (outcome.observation.failure, outcome.log)
    return [
        [np.frombuffer(outcome.read(each.data), each.dtype).reshape(each.shape) for each in outputs]
        for outputs in outcome.observation.outputs
    ]


def test_sharded_decoder_follows_its_script_in_one_run(bench: Bench, toolchain: dict[str, HostFile]) -> None:
    # The agent's script calls `date` just before it starts the runner.
    bench.phone.set_command("date", "echo run >>/data/local/tmp/runs")
    outcome = bench.run(bench.store.order(toolchain, decoding(bench)))
    tokens, cached, chosen = PROMPT, np.zeros(4), []
    for scores, entries in arrays(outcome):
        np.testing.assert_allclose(entries, TABLE[tokens], atol=0.01)
        np.testing.assert_allclose(scores, (TABLE[tokens] + cached) @ HEAD.T, atol=0.05)
        tokens, cached = scores[:, -1:].argmax(-1), cached + entries.sum((0, 1))
        chosen.append(tokens.item())
    assert (len(chosen), len(set(chosen)) > 1) == (1 + STEPS, True)
    assert bench.phone.path("/data/local/tmp/runs").read_text() == "run\n"

    figures = outcome.observation.figures
    prefill, decode = figures.methods
    assert [(each.name, len(each.times_ms)) for each in figures.methods] == [("prefill", 1), ("decode", STEPS)]
    assert min(prefill.load_ms, decode.load_ms, figures.peak_memory_bytes) > 0
    assert figures.first_token_ms > prefill.times_ms[0]
    assert 0 < figures.tokens_per_s < 1000 * (STEPS - 1) / sum(decode.times_ms[:-1])


def test_timed_run_repeats_the_script_until_its_commonest_method_has_its_samples(
    bench: Bench, toolchain: dict[str, HostFile]
) -> None:
    bench.identity = bench.identity.model_copy(update={"executor": Executor.DEVICE})
    request = LatencyRequest(warm_up=1, samples=STEPS + 1, per_op=True)
    outcome = bench.run(replace(bench.store.order(toolchain, decoding(bench)), latency=request))
    latency = latency_of(outcome.observation.timed_run, outcome.read)
    assert {each.name: len(each.samples_ms) for each in latency.methods} == {"prefill": 2, "decode": 2 * STEPS}
    assert (latency.method, latency.samples_ms) == ("decode", latency.methods[1].samples_ms)
    assert min(latency.first_token_ms, latency.tokens_per_s, latency.peak_memory_bytes, len(latency.ops)) > 0


def test_write_beyond_a_cache_is_not_the_phones_fault(bench: Bench, toolchain: dict[str, HostFile]) -> None:
    failure = bench.run(bench.store.order(toolchain, decoding(bench, last_at=8))).observation.failure
    assert (failure.cause, "does not fit the cache" in failure.message) == (Cause.EXIT, True)


def test_long_script_of_earlier_outputs_comes_back_whole(bench: Bench, toolchain: dict[str, HostFile]) -> None:
    count, zeros = 2000, Given(tensor=stored(bench, np.zeros(3, "float32")))
    inputs = [zeros, *(Earlier(call=n, output=0) for n in range(count - 1))]
    script = Script(calls=tuple(Call(method="forward", inputs=(each,)) for each in inputs))
    outputs = {"forward": (TensorType(dtype="float32", shape=(3,)),)}
    outcome = bench.run(bench.store.order(toolchain, execution(bench, "cpu", script=script, outputs_by_method=outputs)))
    assert [output[0] for (output,) in arrays(outcome)] == list(range(1, count + 1))
    assert (outcome.observation.figures.first_token_ms, outcome.observation.figures.tokens_per_s) == (None, None)


@pytest.mark.parametrize("runner", [OWN_RUNNER, RUNNER])
def test_either_runner_runs_the_method_that_is_named(
    bench: Bench, toolchain: dict[str, HostFile], executorch_build: Path, runner: str
) -> None:
    if runner == RUNNER:
        del toolchain[OWN_RUNNER]
        toolchain |= {name: HostFile.at(path) for name, path in android_build_files(executorch_build).items()}
    samples = ((stored(bench, np.array([1, 2, 3], "float32")), stored(bench, np.array([4, 5, 6], "float32"))),)
    outputs = (TensorType(dtype="float32", shape=(3,)),) * 2
    outcome = bench.run(
        bench.store.order(toolchain, execution(bench, "cpu", method="both", samples=samples, outputs=outputs))
    )
    assert np.array(arrays(outcome)).tolist() == [[[5, 7, 9], [4, 10, 18]]]


def test_executorchs_runner_refuses_a_script_before_anything_is_pushed(bench: Bench) -> None:
    observation = bench.run(bench.store.order(bench.store.toolchain("exit 0"), decoding(bench))).observation
    assert (observation.beyond_runner, "can't follow a script of calls" in observation.failure.message) == (True, True)
    assert not bench.phone.path("/data/local/tmp/hexrig").exists()
