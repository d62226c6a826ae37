import pytest

from hexrig.observation import Blob, Cause, Stage, Tensor, TensorType
from hexrig.toolchain import RUNNER
from hexrig.work import Execution
from hexrig_agent import runner


def tensor(size: int = 8) -> Tensor:
    return Tensor(dtype="float32", shape=(2,), data=Blob(digest="0" * 64, size=size))


EXECUTION = Execution(
    cell=1,
    case="my/case",
    soc="SM8650",
    program=Blob(digest="1" * 64, size=1),
    samples=((tensor(), tensor()), (tensor(), tensor())),
    outputs=(TensorType(dtype="int64", shape=(3,)),),
)


def test_input_list_has_a_line_for_each_sample() -> None:
    assert runner.input_list(EXECUTION) == "input_0_0.raw input_0_1.raw\ninput_1_0.raw input_1_1.raw\n"


def test_shared_buffer_is_passed_only_when_asked_for() -> None:
    shared = EXECUTION.model_copy(update={"shared_buffer": True})
    assert runner.arguments(shared) == [*runner.arguments(EXECUTION), "--shared_buffer"]


@pytest.mark.parametrize(
    ("samples", "problem"),
    [
        (((tensor(9),),), "sample 0 have [9] bytes"),
        (((tensor(),), (tensor(7),)), "sample 1 have [7] bytes"),
        (((tensor(),), (tensor(), tensor())), "sample 1 have [8, 8] bytes"),
        ((), "at least one input"),
        (((),), "at least one input"),
    ],
)
def test_inputs_that_the_runner_would_misread_are_refused(samples: tuple, problem: str) -> None:
    assert problem in runner.input_problem(EXECUTION.model_copy(update={"samples": samples}))


@pytest.mark.parametrize("name", ["", "..", "../lib.so", "a/b", "a\nb", "a\\b"])
def test_toolchain_file_cannot_leave_its_folder(name: str) -> None:
    assert repr(name) in runner.toolchain_problem([RUNNER, name])


def test_toolchain_without_a_runner_says_how_to_add_one() -> None:
    assert "--android-build" in runner.toolchain_problem(["libQnnHtp.so"])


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
    failure = runner.failure_of(status, elapsed_s, 60)
    assert (failure.stage, failure.cause) == (Stage.EXECUTE, cause)
    assert words in failure.message


def test_run_that_ends_well_at_its_deadline_is_no_timeout() -> None:
    assert runner.failure_of(0, 61, 60) is None
