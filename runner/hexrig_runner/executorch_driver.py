"""Drives ExecuTorch's qnn_executor_runner, which takes flags and lists of files, and writes bare tensors.

It is told nothing by name and tells nothing of its outputs, so their types are read from the program.
"""

from collections.abc import Iterable, Mapping, Sized
from functools import cached_property
from typing import get_args

from hexrig.latency import PerformanceMode
from hexrig.observation import Failure, TensorType
from hexrig.script import MAIN_METHOD
from hexrig.toolchain import RUNNER
from hexrig_runner.calls import input_name
from hexrig_runner.driver import (
    ETDUMP,
    OUTPUT_FOLDER,
    PROGRAM,
    BeyondRunnerError,
    Driver,
    OutputTypes,
    Run,
    output_name,
    unless_row_major,
)
from hexrig_runner.endings import Ending
from hexrig_runner.program_file import Method, read_method

LISTS = {Run.JUDGED: "input_list.txt", Run.TIMED: "timing_list.txt", Run.PROFILED: "profiling_list.txt"}
SHAPES = "input_shapes.txt"
# The runner takes the inputs' shapes only with a file for the outputs'. With none in it, it writes their true sizes.
NO_SHAPES = "/dev/null"
# The runner writes no outputs where the folder is missing, which keeps a timed run's loop tight.
NO_FOLDER = "nowhere"
DETAILED_PROFILE = 2


def input_lines(samples: Iterable[Sized]) -> list[str]:
    """Gives the lines of a list of inputs: one of file names for each sample."""
    return [" ".join(input_name(n, at) for at in range(len(inputs))) + "\n" for n, inputs in enumerate(samples)]


class ExecuTorchDriver(Driver):
    """The driver of qnn_executor_runner."""

    runner = RUNNER

    def check(self) -> None:
        """Also raises BeyondRunnerError for what this runner would abort on, or misread."""
        super().check()
        if limit := self._limit():
            raise self._beyond(limit)

    def texts(self) -> dict[str, str]:
        """Gives the lists of inputs, and their shapes if needed.

        The runner logs only a mean for each line, and would warm up before each, so the timing list repeats one line.
        """
        lines = input_lines(self.execution.samples)
        texts = {LISTS[Run.JUDGED]: "".join(lines)}
        if request := self.latency:
            texts |= {LISTS[Run.TIMED]: lines[0] * (request.warm_up + request.samples), LISTS[Run.PROFILED]: lines[0]}
        if self._needs_shapes:
            texts[SHAPES] = "".join(", ".join(map(str, each.shape)) + "\n" for each in self.execution.samples[0])
        return texts

    def arguments(self, run: Run) -> list[str]:
        """Gives the flags of a run. Only the judged one writes outputs."""
        folder = OUTPUT_FOLDER if run is Run.JUDGED else NO_FOLDER
        flags = [f"--model_path={PROGRAM}", f"--input_list_path={LISTS[run]}", f"--output_folder_path={folder}"]
        if self._method and self._method.index:
            flags.append(f"--method_index={self._method.index}")
        if self._needs_shapes:
            flags += [f"--input_shape_path={SHAPES}", f"--output_shape_path={NO_SHAPES}"]
        if self.shares_buffers:
            flags.append("--shared_buffer")
        if self.latency and run is not Run.JUDGED:
            flags.append(f"--htp_performance_mode={get_args(PerformanceMode).index(self.latency.performance_mode)}")
        if run is Run.PROFILED:
            flags += [f"--profile_level={DETAILED_PROFILE}", f"--etdump_path={ETDUMP}"]
        return flags

    def failure(self, ending: Ending) -> Failure | None:
        """Goes by the exit status alone."""
        return ending.failure(self.runner)

    def figures(self, ending: Ending) -> None:
        """Gives none, since this runner's times are only in its log."""

    @cached_property
    def _method(self) -> Method | None:
        """None for a file that is no program, which the runner is left to refuse."""
        return read_method(self.program, self.execution.method)

    @property
    def _needs_shapes(self) -> bool:
        shapes = [tensor.shape for tensor in self.execution.samples[0]]
        return self._method is not None and shapes != [port.sizes for port in self._method.inputs]

    def _limit(self) -> str | None:
        if self.execution.script:
            return "follow a script of calls, as several methods or a language model need: use hexrig_runner"
        if self._method is None and self.execution.method != MAIN_METHOD:
            return f"find the method {self.execution.method}, unless it takes and gives only tensors"
        first, *others = self.execution.samples
        if not first:
            return "run a program without inputs"
        if not all(tensor.nbytes for tensor in (*first, *self.execution.outputs)):
            return "run a program with an empty tensor"
        if any([each.shape for each in sample] != [each.shape for each in first] for sample in others):
            return "run samples of different shapes"
        if self._needs_shapes and not all(tensor.shape for tensor in first):
            return "be told the shape of an input of rank 0, which it needs beside a dynamic one"
        # It reads a file into the input's memory before it checks anything.
        for tensor, port in zip(first, self._method.inputs if self._method else (), strict=False):
            is_within = len(tensor.shape) == len(port.sizes) and all(map(int.__le__, tensor.shape, port.sizes))
            if not is_within or tensor.dim_order != unless_row_major(port.dim_order):
                return "take an input that is larger than the program's, or in another dim order"
        return None

    def _types(self, ending: Ending, sizes: Mapping[str, int]) -> OutputTypes:
        samples, outputs = range(len(self.execution.samples)), range(len(self.execution.outputs))
        return [[self._type(n, index, sizes.get(output_name(n, index))) for index in outputs] for n in samples]

    def _type(self, sample: int, index: int, size: int | None) -> TensorType:
        """Gives an output's type. A dynamic one has its largest shape or PyTorch's, whichever fits its file."""
        largest = self.execution.outputs[index]
        if self._method is None or index >= len(self._method.outputs):
            return largest
        port = self._method.outputs[index]
        # A worker of release 0.1.0 does not tell the dim order.
        largest = TensorType(dtype=largest.dtype, shape=port.sizes, dim_order=unless_row_major(port.dim_order))
        if size in (None, largest.nbytes) or not port.is_dynamic:
            return largest
        shape = self.execution.expected_shapes[sample][index] if self.execution.expected_shapes else largest.shape
        expected = largest.model_copy(update={"shape": shape})
        if len(shape) != len(largest.shape) or size != expected.nbytes:
            raise self._beyond(f"tell the shape of output {index}, which has {size} bytes and not {expected.nbytes}")
        return expected

    def _beyond(self, limit: str) -> BeyondRunnerError:
        return BeyondRunnerError(f"{self.runner} can't {limit}")
