from collections.abc import Callable

import pytest

from hexrig.judging.diagnosis import diagnose_failure
from hexrig.observation import Cause, Failure, Stage

Captured = Callable[[str], str]


def verdicts(stage: Stage, cause: Cause, message: str, log: str = "") -> list[tuple[str, str]]:
    return [(d.kind, d.blame) for d in diagnose_failure(Failure(stage=stage, cause=cause, message=message), log)]


@pytest.mark.parametrize(
    ("stage", "cause", "message", "kind", "blame"),
    [
        (Stage.CASE, Cause.EXCEPTION, "ModuleNotFoundError: No module named 'typo'", "case_error", "program"),
        (Stage.CASE, Cause.EXCEPTION, "OSError: [Errno 28] No space left on device", "disk_full", "lab"),
        (Stage.QUANTIZE, Cause.EXCEPTION, "IndexError: out of range", "quantization_error", "program"),
        (
            Stage.LOWER,
            Cause.EXCEPTION,
            "ModuleNotFoundError: No module named 'cpuinfo'",
            "module_missing",
            "lab",
        ),
        (Stage.LOWER, Cause.SIGNAL, "killed by SIGSEGV", "crash", "unknown"),
        (Stage.LOWER, Cause.SIGNAL, "killed by SIGKILL", "lab_failure", "lab"),
        (Stage.LOWER, Cause.MEMORY, "used more than 4096 MiB", "memory_limit", "program"),
        (Stage.LOWER, Cause.LIMIT, "it wrote more than the limit", "resource_limit", "program"),
        (Stage.EXECUTE, Cause.TIMEOUT, "did not finish within 60 s", "timeout", "unknown"),
        (Stage.EXECUTE, Cause.EXIT, "the runner exited with 1", "exit_status", "unknown"),
        (Stage.EXECUTE, Cause.LAB, "the phone stopped answering", "lab_failure", "lab"),
        (Stage.EXECUTE, Cause.LAB, "device offline", "device_lost", "lab"),
        (Stage.SETUP, Cause.TIMEOUT, "installing took too long", "lab_failure", "lab"),
    ],
)
def test_failure_without_a_log(stage: Stage, cause: Cause, message: str, kind: str, blame: str) -> None:
    assert verdicts(stage, cause, message) == [(kind, blame)]


@pytest.mark.parametrize("stage", Stage)
@pytest.mark.parametrize("cause", Cause)
@pytest.mark.parametrize("message", ["", "expected magic number"])
def test_failure_is_never_dropped(stage: Stage, cause: Cause, message: str) -> None:
    [found] = diagnose_failure(Failure(stage=stage, cause=cause, message=message), "")
    assert found.message
    assert (found.line, found.severity) == (None, "error")
    assert (found.blame == "lab") is (cause is Cause.LAB or stage is Stage.SETUP)


def test_rejection_is_the_cause_of_the_exception_that_names_its_op(captured: Captured) -> None:
    log, _, traceback = captured("linear_16bit_on_v68").partition("Traceback")
    message = traceback[traceback.index("RuntimeError: Node") :]
    failure = Failure(stage=Stage.LOWER, cause=Cause.EXCEPTION, message=message)
    found = diagnose_failure(failure, captured("rank6") + log)
    assert [(d.kind, d.op, d.severity) for d in found[:3]] == [
        ("op_rejected", "aten.linear.default", "error"),
        ("not_delegated", "aten.linear.default", "error"),
        ("op_rejected", "aten.view_copy.default", "warning"),
    ]
    assert "OpOverload(op=" not in found[1].message


@pytest.mark.parametrize(
    ("cause", "message", "kind"),
    [
        (Cause.SIGNAL, "killed by SIGSEGV", "crash"),
        (Cause.TIMEOUT, "too slow", "timeout"),
        (Cause.EXCEPTION, "KeyError: 3", "lowering_error"),
    ],
)
def test_fallback_is_not_the_cause_of_an_unrelated_failure(
    captured: Captured, cause: Cause, message: str, kind: str
) -> None:
    found = verdicts(Stage.LOWER, cause, message, captured("asymmetric_weight"))
    assert [name for name, _ in found] == [kind, "op_rejected"]


def test_toolchain_mismatch_is_the_cause_of_its_exception(captured: Captured) -> None:
    log, _, text = captured("toolchain_mismatch").rpartition("RuntimeError: ")
    assert verdicts(Stage.LOWER, Cause.EXCEPTION, f"RuntimeError: {text}", log) == [("toolchain_mismatch", "lab")]


def test_abort_is_blamed_on_what_the_log_shows() -> None:
    abort = (Stage.EXECUTE, Cause.SIGNAL, "the runner was killed by SIGABRT")
    assert verdicts(*abort, "<E> Failed to load skel, error: 4000") == [("skel_load", "lab")]
    assert verdicts(*abort, "[method.cpp:1] Missing operator: [0] aten::erf.out") == [("kernel_missing", "program")]
    assert verdicts(*abort, "<E> Flux capacitor overrun") == [("unknown", "unknown")]


def test_timeout_is_explained_by_a_dsp_crash_but_not_by_an_error_that_the_run_got_past() -> None:
    timeout = (Stage.EXECUTE, Cause.TIMEOUT, "too slow")
    assert verdicts(*timeout, "<E> SSR Detected")[0] == ("dsp_restart", "unknown")
    assert verdicts(*timeout, "<E> graph prepare failed 12")[0] == ("timeout", "unknown")


def test_lab_failure_outranks_the_programs_faults(captured: Captured) -> None:
    assert verdicts(Stage.EXECUTE, Cause.LAB, "phone lost", captured("infinite_scale"))[0] == (
        "lab_failure",
        "lab",
    )


@pytest.mark.parametrize(
    "printed",
    ["ModuleNotFoundError: No module named 'triton'", "ImportError: a.so: cannot open shared object file"],
)
def test_exception_that_was_printed_and_handled_does_not_blame_the_lab(printed: str) -> None:
    assert verdicts(Stage.LOWER, Cause.EXCEPTION, "KeyError: 3", printed)[0] == ("lowering_error", "program")


def test_exception_that_ended_the_interpreter_is_the_cause_of_its_exit() -> None:
    log = "ModuleNotFoundError: No module named 'torchao'"
    assert verdicts(Stage.LOWER, Cause.EXIT, "exited with 1", log) == [("module_missing", "lab")]


def test_exception_behind_the_pass_managers_is_shown() -> None:
    message = "Exception: An error occurred when running the 'FoldQDQ' pass"
    traceback = f"""Traceback (most recent call last):
  File "fold.py", line 3, in call
    scales[name]
KeyError: 'scale'

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "manager.py", line 9, in run
    raise
{message}
"""
    [found] = diagnose_failure(
        Failure(stage=Stage.LOWER, cause=Cause.EXCEPTION, message=message, traceback=traceback), ""
    )
    assert found.message.startswith("KeyError: 'scale'")
    assert found.values == {"pass": "FoldQDQ"}


def test_one_exception_from_two_builders_is_two_faults() -> None:
    def raised_in(builder: str):
        frames = ["partition/qnn_partitioner.py", f"builders/{builder}"]
        traceback = "".join(f'  File "/e/backends/qualcomm/{frame}", line 9, in f\n' for frame in frames)
        failure = Failure(stage=Stage.LOWER, cause=Cause.EXCEPTION, message="IndexError: tuple", traceback=traceback)
        return diagnose_failure(failure, "")[0]

    assert raised_in("op_pad.py").message == "IndexError: tuple (in op_pad.py)"
    assert raised_in("op_pad.py").signature != raised_in("op_max_pool2d.py").signature
