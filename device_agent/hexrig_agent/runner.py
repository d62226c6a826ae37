"""Describes how to use ExecuTorch's qnn_executor_runner: its flags, files and exit status. It does no I/O."""

from collections.abc import Collection, Mapping
from typing import get_args

from hexrig.latency import LatencyRequest, PerformanceMode
from hexrig.observation import Blob, Cause, Failure, Stage
from hexrig.toolchain import RUNNER
from hexrig.work import Execution

PROGRAM = "program.pte"
INPUT_LIST = "input_list.txt"
OUTPUT_FOLDER = "outputs"
TIMING_LIST = "timing_list.txt"
PROFILING_LIST = "profiling_list.txt"
# The runner writes no outputs where the folder is missing, which keeps a timed run's loop tight.
NO_FOLDER = "nowhere"
ETDUMP = "profile.etdp"
DETAILED_PROFILE = 2

# The shell's own statuses for a command that it could not start.
NOT_STARTED = (126, 127)
SIGNAL_STATUS_BASE = 128
KILLED_STATUS = SIGNAL_STATUS_BASE + 9
# The phone's numbers, which need not be those of the agent's host.
SIGNAL_NAMES = {
    1: "SIGHUP",
    4: "SIGILL",
    5: "SIGTRAP",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
    31: "SIGSYS",
}
MAX_SIGNAL = 64


def arguments(execution: Execution, inputs: str = INPUT_LIST, outputs: str = OUTPUT_FOLDER) -> list[str]:
    """Gives the flags for an ordinary run, in a working folder that holds the cell's files."""
    return [
        f"--model_path={PROGRAM}",
        f"--input_list_path={inputs}",
        f"--output_folder_path={outputs}",
        *(["--shared_buffer"] if execution.shared_buffer else []),
    ]


def timing_arguments(execution: Execution, request: LatencyRequest, inputs: str = TIMING_LIST) -> list[str]:
    """Gives the flags for a timed run, which sets the performance mode and writes no outputs."""
    mode = get_args(PerformanceMode).index(request.performance_mode)
    return [*arguments(execution, inputs, NO_FOLDER), f"--htp_performance_mode={mode}"]


def profiling_arguments(execution: Execution, request: LatencyRequest) -> list[str]:
    """Gives the flags for a run that writes each op's time to an ETDump."""
    profile = [f"--profile_level={DETAILED_PROFILE}", f"--etdump_path={ETDUMP}"]
    return [*timing_arguments(execution, request, PROFILING_LIST), *profile]


def input_name(sample: int, index: int) -> str:
    """Names the file of one input of one sample."""
    return f"input_{sample}_{index}.raw"


def output_name(sample: int, index: int) -> str:
    """Names the file to which the runner writes one output of one sample."""
    return f"output_{sample}_{index}.raw"


def files(execution: Execution) -> dict[str, Blob]:
    """Gives the program and its inputs, by their names on the phone."""
    return {PROGRAM: execution.program} | {
        input_name(sample, index): tensor.data
        for sample, tensors in enumerate(execution.samples)
        for index, tensor in enumerate(tensors)
    }


def input_list(execution: Execution) -> str:
    """Writes the runner's list of inputs, which has a line of file names for each sample."""
    return "".join(
        " ".join(input_name(sample, index) for index in range(len(tensors))) + "\n"
        for sample, tensors in enumerate(execution.samples)
    )


def input_lists(execution: Execution, latency: LatencyRequest | None) -> dict[str, str]:
    """Gives the text of each input list by its file's name, with those for timing if latency is asked for.

    The runner logs only a mean for each line, and would warm up before each, so the timing list repeats one line.
    """
    lists = {INPUT_LIST: input_list(execution)}
    if latency:
        first = lists[INPUT_LIST].splitlines(keepends=True)[0]
        lists |= {TIMING_LIST: first * (latency.warm_up + latency.samples), PROFILING_LIST: first}
    return lists


def output_sizes(execution: Execution) -> dict[str, int]:
    """Gives the size in bytes of each file that a run must write, by its name."""
    return {
        output_name(sample, index): output.nbytes
        for sample in range(len(execution.samples))
        for index, output in enumerate(execution.outputs)
    }


def input_problem(execution: Execution) -> str | None:
    """Says why the runner must not be given these inputs, if so. It reads a file into its buffer before it checks."""
    if not (execution.samples and execution.samples[0]):
        return f"{RUNNER} needs a sample with at least one input"
    sizes = [tensor.nbytes for tensor in execution.samples[0]]
    for sample, tensors in enumerate(execution.samples):
        found = [tensor.data.size for tensor in tensors]
        if found != sizes:
            return f"the inputs of sample {sample} have {found} bytes, where the program takes {sizes}"
    return None


def toolchain_problem(names: Collection[str]) -> str | None:
    """Says why a toolchain with these files can't be used, if so: it lacks the runner, or a name is unsafe."""
    if RUNNER not in names:
        return f"the build has no {RUNNER}: register one with `hexrig toolchain add --android-build DIR`"
    for name in names:
        if not name or name.startswith(".") or not name.isprintable() or {"/", "\\"} & set(name):
            return f"the toolchain's file name {name!r} is not a plain one"
    return None


def failure_of(status: int | None, elapsed_s: float, timeout_s: float) -> Failure | None:
    """Turns a run's exit status into its failure, or None. There is no status if the waiting shell was killed."""
    if status == 0:
        return None
    if status in (None, KILLED_STATUS) and elapsed_s >= timeout_s:
        cause, message = Cause.TIMEOUT, f"{RUNNER} did not finish within {timeout_s:g} s"
    elif status is None:
        cause, message = Cause.LAB, f"{RUNNER} left no exit status; the phone's storage may be full"
    elif status in NOT_STARTED:
        cause, message = Cause.LAB, f"the phone could not start {RUNNER}; is it built for Android on arm64?"
    elif 0 < (signal := status - SIGNAL_STATUS_BASE) <= MAX_SIGNAL:
        cause, message = (
            Cause.SIGNAL,
            f"{RUNNER} was killed by {SIGNAL_NAMES.get(signal, f'signal {signal}')}",
        )
    else:
        cause, message = Cause.EXIT, f"{RUNNER} exited with {status}"
    return Failure(stage=Stage.EXECUTE, cause=cause, message=message)


def output_problem(execution: Execution, sizes: Mapping[str, int]) -> str | None:
    """Says which output file is missing or has the wrong size, if any. The runner exits with 0 even then."""
    for name, size in output_sizes(execution).items():
        if name not in sizes:
            return f"{RUNNER} exited with 0, but left no {name}"
        if sizes[name] != size:
            return f"{RUNNER} exited with 0, but {name} has {sizes[name]} of {size} bytes"
    return None
