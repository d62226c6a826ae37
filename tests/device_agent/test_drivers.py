"""What the agent tells each runner, and what it makes of the answer."""

import json
from pathlib import Path

import pytest

from hexrig.latency import LatencyRequest
from hexrig.observation import Blob, Cause, Stage, Tensor, TensorType
from hexrig.toolchain import RUNNER
from hexrig.work import Execution
from hexrig_agent.adb import PhoneError
from hexrig_agent.toolchains import runner_of
from hexrig_runner import executorch_driver
from hexrig_runner.driver import BeyondRunnerError, Run, RunnerError
from hexrig_runner.endings import Ending
from hexrig_runner.executorch_driver import ExecuTorchDriver
from hexrig_runner.own_driver import OwnDriver
from hexrig_runner.program_file import Method, Port, read_method


def tensor(*shape: int, extra_bytes: int = 0, **fields) -> Tensor:
    kind = TensorType(dtype="float32", shape=shape, **fields)
    return Tensor(**kind.model_dump(), data=Blob(digest="0" * 64, size=kind.nbytes + extra_bytes))


EXECUTION = Execution(
    cell=1,
    case="my/case",
    soc="SM8650",
    program=Blob(digest="1" * 64, size=1),
    samples=((tensor(2), tensor(2)), (tensor(2), tensor(2))),
    outputs=(TensorType(dtype="int64", shape=(3,)),),
)
NO_PROGRAM = Path(__file__)
VERSIONS = {"format": 1, "runner": "0.2.0", "executorch": "1.6.0"}
CALL = {"times_ms": [1.5], "outputs": [{"dtype": "int64", "sizes": [1, 2], "dim_order": [1, 0]}]}
SIZES = {"output_0_0.raw": 16, "output_1_0.raw": 16}
UP_TO_8 = Port((8,), (0,), is_dynamic=True)


def driver(kind=ExecuTorchDriver, latency=None, has_dsp=True, **changes):
    return kind(EXECUTION.model_copy(update=changes), NO_PROGRAM, latency, has_dsp)


def ending(status: int | None, **results) -> Ending:
    return Ending(status, 1, 60, json.dumps(VERSIONS | results).encode() if results else b"")


@pytest.fixture
def with_method(monkeypatch: pytest.MonkeyPatch):
    """Stands for the program's file, which the end-to-end tests read for real."""
    return lambda *fields: monkeypatch.setattr(executorch_driver, "read_method", lambda *_: Method(*fields))


def test_input_list_has_a_line_for_each_sample() -> None:
    assert driver().texts() == {"input_list.txt": "input_0_0.raw input_0_1.raw\ninput_1_0.raw input_1_1.raw\n"}


def test_shared_buffer_is_passed_only_when_asked_for_on_a_snapdragon() -> None:
    plain = driver().arguments(Run.JUDGED)
    assert driver(shared_buffer=True).arguments(Run.JUDGED) == [*plain, "--shared_buffer"]
    assert driver(shared_buffer=True, has_dsp=False).arguments(Run.JUDGED) == plain


def test_profiled_run_has_the_performance_mode_and_names_its_etdump() -> None:
    request = LatencyRequest(performance_mode="balanced")
    flags = driver(latency=request).arguments(Run.PROFILED)
    assert flags[-3:] == ["--htp_performance_mode=8", "--profile_level=2", "--etdump_path=profile.etdp"]
    manifest = json.loads(driver(OwnDriver, request).texts()["profiled_manifest.json"])
    assert (manifest["performance_mode"], manifest["profile"]) == ("balanced", True)


@pytest.mark.parametrize("kind", [OwnDriver, ExecuTorchDriver])
@pytest.mark.parametrize(
    ("samples", "problem"),
    [
        (((tensor(2, extra_bytes=1),),), r"sample 0 have \[9\] bytes"),
        (((tensor(2),), (tensor(2, extra_bytes=-1),)), r"sample 1 have \[7\] bytes"),
        ((), "no sample"),
    ],
)
def test_damaged_inputs_are_refused_as_the_labs_fault(kind: type, samples: tuple, problem: str) -> None:
    with pytest.raises(RunnerError, match=problem) as raised:
        driver(kind, samples=samples).check()
    assert not isinstance(raised.value, BeyondRunnerError)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({"samples": ((),)}, "without inputs"),
        ({"samples": ((tensor(0),),)}, "empty tensor"),
        ({"outputs": (TensorType(dtype="int64", shape=(0, 3)),)}, "empty tensor"),
        ({"samples": ((tensor(2),), (tensor(3),))}, "different shapes"),
        ({"samples": ((tensor(2),), (tensor(2), tensor(2)))}, "different shapes"),
        ({"samples": ((tensor(2), tensor()),)}, "rank 0"),
        ({"samples": ((tensor(9),),)}, "larger than the program's"),
    ],
)
def test_what_executorchs_runner_would_misread_is_beyond_it_alone(with_method, changes: dict, limit: str) -> None:
    with_method(0, (UP_TO_8, UP_TO_8), ())
    with pytest.raises(BeyondRunnerError, match=limit):
        driver(**changes).check()
    driver(OwnDriver, **changes).check()


def test_input_in_another_dim_order_than_the_programs_is_not_run(with_method) -> None:
    with_method(0, (Port((2, 3), (1, 0), is_dynamic=False),), ())
    driver(samples=((tensor(2, 3, dim_order=(1, 0)),),)).check()
    with pytest.raises(BeyondRunnerError, match="another dim order"):
        driver(samples=((tensor(2, 3),),)).check()


def test_output_has_the_programs_dim_order_though_an_old_worker_gave_none(with_method) -> None:
    with_method(0, (), (Port((1, 2), (1, 0), is_dynamic=False),))
    assert driver().output_types(ending(0), SIZES)[1] == [TensorType(dtype="int64", shape=(1, 2), dim_order=(1, 0))]


def test_dynamic_output_has_pytorchs_shape_only_if_its_bytes_say_so(with_method) -> None:
    with_method(0, (), (UP_TO_8,))
    dynamic = driver(expected_shapes=(((2,),), ((5,),)))
    types = dynamic.output_types(ending(0), SIZES | {"output_1_0.raw": 64})
    assert [outputs[0].shape for outputs in types] == [(2,), (8,)]
    with pytest.raises(BeyondRunnerError, match="16 bytes and not 40"):
        dynamic.output_types(ending(0), SIZES)


@pytest.mark.parametrize("data", [b"", b"no program at all", b"\x08\0\0\0ET12" + b"\xff" * 40, b"\xff\xff\0\0ET12"])
def test_damaged_program_has_no_method(data: bytes, tmp_path: Path) -> None:
    (tmp_path / "program").write_bytes(data)
    assert read_method(tmp_path / "program", "forward") is None


@pytest.mark.parametrize("name", ["", "..", "../lib.so", "a/b", "a\nb", "a\\b"])
def test_toolchain_file_cannot_leave_its_folder(name: str) -> None:
    with pytest.raises(PhoneError) as raised:
        runner_of([RUNNER, name])
    assert repr(name) in str(raised.value)


def test_toolchain_without_a_runner_says_how_to_add_one() -> None:
    with pytest.raises(PhoneError, match="--android-build"):
        runner_of(["libQnnHtp.so"])


@pytest.mark.parametrize(
    ("status", "elapsed_s", "cause", "words"),
    [
        (1, 1, Cause.EXIT, "exited with 1"),
        (255, 1, Cause.EXIT, "exited with 255"),
        (134, 1, Cause.SIGNAL, "SIGABRT"),
        (137, 1, Cause.SIGNAL, "SIGKILL"),
        (168, 1, Cause.SIGNAL, "signal 40"),
        (137, 60, Cause.TIMEOUT, "within 60 s"),
        (None, 60, Cause.TIMEOUT, "within 60 s"),
        (None, 1, Cause.LAB, "no exit status"),
        (126, 1, Cause.LAB, "could not start"),
    ],
)
def test_end_of_a_run_has_its_cause(status: int | None, elapsed_s: float, cause: Cause, words: str) -> None:
    failure = driver().failure(Ending(status, elapsed_s, 60))
    assert (failure.stage, failure.cause) == (Stage.EXECUTE, cause)
    assert words in failure.message


def test_run_that_ends_well_at_its_deadline_is_no_timeout() -> None:
    assert driver().failure(Ending(0, 61, 60)) is None


@pytest.mark.parametrize(
    ("status", "stage", "cause", "words"),
    [
        *((1, stage, Cause.EXIT, f"{stage}: why") for stage in ("load_program", "load_method", "input", "execute")),
        (2, "manifest", Cause.LAB, "manifest: why"),
        (3, "read", Cause.LAB, "read: why"),
        (3, "write", Cause.LAB, "write: why"),
        (1, "a_later_one", Cause.LAB, "a_later_one: why"),
        (0, "execute", Cause.LAB, "execute: why"),
        (139, "execute", Cause.SIGNAL, "killed by SIGSEGV at the stage execute"),
        (135, "read", Cause.LAB, "killed by SIGBUS at the stage read"),
        (137, None, Cause.SIGNAL, "killed by SIGKILL"),
        # So ends a runner that is for another CPU, or lacks a library.
        (1, None, Cause.LAB, "left no results"),
        (0, None, Cause.LAB, "left no results"),
    ],
)
def test_own_runners_stage_says_whose_fault_it_was(status: int, stage: str | None, cause: Cause, words: str) -> None:
    ended = ending(status, error={"stage": stage, "message": "why"}) if stage else ending(status)
    failure = driver(OwnDriver).failure(ended)
    assert (failure.cause, words in failure.message, driver(OwnDriver).figures(ended)) == (cause, True, None)


def test_own_runners_outputs_have_the_types_in_its_results() -> None:
    types = driver(OwnDriver).output_types(ending(0, calls=[CALL, CALL]), SIZES)
    assert types == [[TensorType(dtype="int64", shape=(1, 2), dim_order=(1, 0))]] * 2


@pytest.mark.parametrize(
    ("calls", "sizes", "problem"),
    [
        ([CALL], SIZES, "lack some"),
        ([CALL, CALL | {"outputs": []}], SIZES, "lack some"),
        ([CALL, CALL | {"outputs": [{"dtype": "ScalarType 40", "sizes": [], "dim_order": []}]}], SIZES, "no known"),
        ([CALL, CALL], {"output_0_0.raw": 16}, "left no output_1_0.raw"),
        ([CALL, CALL], SIZES | {"output_1_0.raw": 8}, "8 of 16 bytes"),
    ],
)
def test_own_runners_outputs_must_all_be_there(calls: list, sizes: dict, problem: str) -> None:
    with pytest.raises(RunnerError, match=problem):
        driver(OwnDriver).output_types(ending(0, calls=calls), sizes)


def test_output_that_is_no_tensor_is_beyond_the_runner_and_no_fault_of_the_phone() -> None:
    ended = ending(0, calls=[CALL, CALL | {"outputs": [None]}])
    assert driver(OwnDriver).failure(ended) is None
    with pytest.raises(BeyondRunnerError, match="no tensor"):
        driver(OwnDriver).output_types(ended, SIZES)
