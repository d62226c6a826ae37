"""Drives hexrig_runner: it writes the manifest of calls, and reads the manifest of results. No log is read."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import ValidationError

from hexrig.observation import Cause, Failure, RunFigures, Stage, TensorType
from hexrig.record import Record
from hexrig.toolchain import OWN_RUNNER
from hexrig_runner.driver import (
    METHOD,
    OUTPUT_FOLDER,
    PROGRAM,
    RESULTS,
    BeyondRunnerError,
    Driver,
    OutputTypes,
    Run,
    RunnerError,
    input_name,
    unless_row_major,
)
from hexrig_runner.endings import Ending

FORMAT = 1
# Any other stage is the lab's, also one that a later runner may add.
PROGRAMS_STAGES = ("load_program", "load_method", "input", "execute")


class _Output(Record):
    dtype: str
    sizes: tuple[int, ...]
    dim_order: tuple[int, ...]


class _Call(Record):
    times_ms: tuple[float, ...]
    outputs: tuple[_Output | None, ...]
    """None stands for an output that is no tensor."""


class _Method(Record):
    load_ms: float
    shared_tensors: int


class _Error(Record):
    stage: str
    message: str


class _Results(Record):
    """The manifest of results. After a crash it holds only the versions and the error."""

    format: Literal[1]
    runner: str
    executorch: str
    calls: tuple[_Call, ...] = ()
    methods: dict[str, _Method] = {}
    peak_memory_bytes: int = 0
    error: _Error | None = None


class OwnDriver(Driver):
    """The driver of hexrig_runner, which runs any program whose inputs and outputs are tensors."""

    runner = OWN_RUNNER

    def texts(self) -> dict[str, str]:
        """Gives a manifest for each run."""
        calls = [self._call(sample) for sample in range(len(self.execution.samples))]
        manifests: dict[Run, dict[str, Any]] = {Run.JUDGED: {"folder": OUTPUT_FOLDER, "calls": calls}}
        if size := self.execution.intermediate_bytes:
            manifests[Run.JUDGED]["intermediate_bytes"] = size
        if request := self.latency:
            first: dict[str, Any] = calls[0] | {"save": []}
            mode = {"folder": ".", "performance_mode": request.performance_mode}
            manifests[Run.TIMED] = mode | {"calls": [first | {"warm_up": request.warm_up, "repeats": request.samples}]}
            manifests[Run.PROFILED] = mode | {"calls": [first], "profile": True}
        common = {"format": FORMAT, "program": PROGRAM, "shared_buffers": self.shares_buffers}
        return {_manifest_name(run): json.dumps(common | manifest) + "\n" for run, manifest in manifests.items()}

    def arguments(self, run: Run) -> list[str]:
        """Names the run's manifest, and the file for its results."""
        return [_manifest_name(run), RESULTS]

    def failure(self, ending: Ending) -> Failure | None:
        """Blames a failure on the program only if the runner names one of the program's stages, crashes or hangs."""
        failure, results = ending.failure(self.runner), _results(ending)
        if failure and failure.cause in (Cause.LAB, Cause.TIMEOUT):
            return failure
        is_signal = failure is not None and failure.cause is Cause.SIGNAL
        ended = failure.message if failure else f"{self.runner} exited with 0"
        if results and (error := results.error):
            cause = failure.cause if failure and error.stage in PROGRAMS_STAGES else Cause.LAB
            where = f"at the stage {error.stage}"
            message = f"{ended} {where}" if is_signal else f"{self.runner} failed {where}: {error.message}"
            return Failure(stage=Stage.EXECUTE, cause=cause, message=message)
        if is_signal or (results and not failure):
            return failure
        message = f"{ended}, and left no results that explain it" if failure else f"{ended}, but left no results"
        return Failure(stage=Stage.EXECUTE, cause=Cause.LAB, message=message)

    def figures(self, ending: Ending) -> RunFigures | None:
        """Gives the versions, the times and the peak memory that are in a run's results."""
        results = _results(ending)
        if results is None or self.failure(ending) or (method := results.methods.get(METHOD)) is None:
            return None
        return RunFigures(
            runner_version=results.runner,
            executorch=results.executorch,
            load_ms=round(method.load_ms, 6),
            times_ms=tuple(round(ms, 6) for call in results.calls for ms in call.times_ms),
            peak_memory_bytes=results.peak_memory_bytes,
            shared_tensors=method.shared_tensors,
        )

    def _types(self, ending: Ending, sizes: Mapping[str, int]) -> OutputTypes:
        calls = results.calls if (results := _results(ending)) else ()
        if [len(call.outputs) for call in calls] != [len(self.execution.outputs)] * len(self.execution.samples):
            raise RunnerError(f"{self.runner} exited with 0, but its results lack some of the program's outputs")
        try:
            return [[_type_of(output) for output in call.outputs] for call in calls]
        except ValidationError as error:
            raise RunnerError(f"{self.runner} gave an output of no known type: {error.errors()[0]['msg']}") from error

    def _call(self, sample: int) -> dict[str, Any]:
        inputs = [
            {"file": input_name(sample, index), "dtype": tensor.dtype, "sizes": tensor.shape}
            | ({"dim_order": tensor.dim_order} if tensor.dim_order else {})
            for index, tensor in enumerate(self.execution.samples[sample])
        ]
        return {"method": METHOD, "inputs": inputs}


def _manifest_name(run: Run) -> str:
    return "manifest.json" if run is Run.JUDGED else f"{run}_manifest.json"


def _results(ending: Ending) -> _Results | None:
    try:
        return _Results.model_validate_json(ending.results)
    except ValidationError:
        return None


def _type_of(output: _Output | None) -> TensorType:
    if output is None:
        raise BeyondRunnerError(f"{OWN_RUNNER} can't write an output that is no tensor")
    return TensorType(dtype=output.dtype, shape=output.sizes, dim_order=unless_row_major(output.dim_order))
