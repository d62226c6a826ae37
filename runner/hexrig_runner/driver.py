"""Defines what a driver of a runner answers, and names the files of a cell's folder, which both runners share.

A driver gives a runner's arguments and reads what it left. It does not talk to a phone.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

from hexrig.errors import LabError
from hexrig.latency import LatencyRequest
from hexrig.observation import Blob, Failure, RunFigures, TensorType
from hexrig.work import Execution
from hexrig_runner.calls import given_tensors, input_files
from hexrig_runner.endings import Ending

PROGRAM = "program.pte"
OUTPUT_FOLDER = "outputs"
RESULTS = "results.json"
ETDUMP = "profile.etdp"
INTERMEDIATES = "intermediates.bin"
DSP_LOG_LEVELS = "0x0C"
"""What a file RUNNER.farf beside a runner holds, to turn on the DSP's logs as ExecuTorch's own scripts do."""

OutputTypes = list[list[TensorType]]


class RunnerError(LabError):
    """A runner was given, or has left, something other than it should."""


class BeyondRunnerError(RunnerError):
    """This runner can't run this program, on any phone."""


class Run(StrEnum):
    """One of a cell's runs. The judged one takes every sample, or follows the script; the others only measure."""

    JUDGED = "judged"
    TIMED = "timed"
    PROFILED = "profiled"


@dataclass(frozen=True)
class Driver(ABC):
    """Knows how one runner runs one execution, in a working folder that holds the cell's files."""

    runner: ClassVar[str]
    execution: Execution
    program: Path
    """Where the program is on this host."""
    latency: LatencyRequest | None = None
    has_dsp: bool = True
    """Whether the phone is a real Snapdragon. No other has memory to share with a DSP."""

    @property
    def shares_buffers(self) -> bool:
        """Tells whether the inputs and outputs are to lie in memory that is shared with the DSP."""
        return self.execution.shared_buffer and self.has_dsp

    def check(self) -> None:
        """Raises RunnerError if the runner must not be given this execution."""
        if script := self.execution.script:
            if not script.calls:
                raise RunnerError("the cell's script has no call")
            if any(tensor.data.size != tensor.nbytes for tensor in given_tensors(script)):
                raise RunnerError("a tensor of the cell's script has other bytes than its type takes")
        elif not self.execution.samples:
            raise RunnerError("the cell has no sample")
        for sample, tensors in enumerate(self.execution.samples):
            found, wanted = [each.data.size for each in tensors], [each.nbytes for each in tensors]
            if found != wanted:
                raise RunnerError(f"the inputs of sample {sample} have {found} bytes, where their types take {wanted}")

    @abstractmethod
    def texts(self) -> dict[str, str]:
        """Gives the text of each file that the runs need beside the program and its inputs, by its name."""

    @abstractmethod
    def arguments(self, run: Run) -> list[str]:
        """Gives the runner's arguments for a run."""

    @abstractmethod
    def failure(self, ending: Ending) -> Failure | None:
        """Says how a run failed and whose fault that was, or gives None if it did not."""

    @abstractmethod
    def figures(self, ending: Ending) -> RunFigures | None:
        """Gives what the runner measured in a run. It gives None if the run failed, or the runner only logs that."""

    @abstractmethod
    def _types(self, ending: Ending, sizes: Mapping[str, int]) -> OutputTypes: ...

    def output_types(self, ending: Ending, sizes: Mapping[str, int]) -> OutputTypes:
        """Gives the type of each output of each sample or call.

        `sizes` has the bytes of each file in the output folder. It raises RunnerError if one is missing or wrong.
        """
        types = self._types(ending, sizes)
        for sample, outputs in enumerate(types):
            for index, output in enumerate(outputs):
                if (name := output_name(sample, index)) not in sizes:
                    raise RunnerError(f"{self.runner} exited with 0, but left no {name}")
                if (size := sizes[name]) != output.nbytes:
                    raise RunnerError(f"{self.runner} exited with 0, but {name} has {size} of {output.nbytes} bytes")
        return types


def output_name(sample: int, index: int) -> str:
    """Names the file to which a runner writes one output of one sample or call."""
    return f"output_{sample}_{index}.raw"


def files(execution: Execution) -> dict[str, Blob]:
    """Gives the program and its inputs, by their names on the phone."""
    return {PROGRAM: execution.program} | input_files(execution)


def unless_row_major(dim_order: tuple[int, ...]) -> tuple[int, ...] | None:
    """Gives a dim order as a `TensorType` holds it, where None is row-major."""
    return None if list(dim_order) == sorted(dim_order) else dim_order
