"""Drives hexrig_runner: it writes the manifest of calls, and reads the manifest of results. No log is read."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from math import ceil
from typing import Literal

from pydantic import ValidationError

from hexrig.latency import LatencyRequest
from hexrig.observation import Cause, Failure, MethodFigures, RunFigures, Stage, TensorType
from hexrig.record import Record
from hexrig.script import Script
from hexrig.toolchain import OWN_RUNNER
from hexrig_runner.calls import Json, caches_of, calls_of
from hexrig_runner.decoding_times import decoding_times
from hexrig_runner.driver import (
    OUTPUT_FOLDER,
    PROGRAM,
    RESULTS,
    BeyondRunnerError,
    Driver,
    OutputTypes,
    Run,
    RunnerError,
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
    method: str = ""
    times_ms: tuple[float, ...]
    whole_ms: tuple[float, ...] = ()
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
        calls, script = calls_of(self.execution), self.execution.script
        manifests: dict[Run, Json] = {Run.JUDGED: {"folder": OUTPUT_FOLDER, "calls": calls}}
        if size := self.execution.intermediate_bytes:
            manifests[Run.JUDGED]["intermediate_bytes"] = size
        if request := self.latency:
            unsaved: list[Json] = [call | {"save": []} for call in calls]
            mode = {"folder": ".", "performance_mode": request.performance_mode}
            manifests[Run.TIMED] = mode | _repeating(unsaved, script is not None, request)
            manifests[Run.PROFILED] = mode | {"calls": unsaved[:1], "profile": True}
        common = {"format": FORMAT, "program": PROGRAM, "shared_buffers": self.shares_buffers}
        if script and script.caches:
            common["caches"] = caches_of(script)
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
        if results is None or self.failure(ending) or not results.methods:
            return None
        figures = RunFigures(
            runner_version=results.runner,
            executorch=results.executorch,
            load_ms=round(sum(method.load_ms for method in results.methods.values()), 6),
            times_ms=_times_ms(results.calls),
            peak_memory_bytes=results.peak_memory_bytes,
            shared_tensors=sum(method.shared_tensors for method in results.methods.values()),
        )
        script = self.execution.script
        return figures.model_copy(update=_figures_of_script(script, results)) if script else figures

    def _types(self, ending: Ending, sizes: Mapping[str, int]) -> OutputTypes:
        calls = results.calls if (results := _results(ending)) else ()
        if [len(call.outputs) for call in calls] != [*map(len, self.execution.outputs_of_calls())]:
            raise RunnerError(f"{self.runner} exited with 0, but its results lack some of the program's outputs")
        try:
            return [[_type_of(output) for output in call.outputs] for call in calls]
        except ValidationError as error:
            raise RunnerError(f"{self.runner} gave an output of no known type: {error.errors()[0]['msg']}") from error


def _repeating(calls: list[Json], is_script: bool, request: LatencyRequest) -> Json:
    """Gives the fields that repeat the first sample, or the whole script until its commonest method has run enough."""
    if not is_script:
        return {"calls": [calls[0] | {"warm_up": request.warm_up, "repeats": request.samples}]}
    most = max(Counter(call["method"] for call in calls).values())
    return {"calls": calls, "warm_up_passes": ceil(request.warm_up / most), "passes": ceil(request.samples / most)}


def _figures_of_script(script: Script, results: _Results) -> dict[str, object]:
    passes_ms = list(zip(*(call.whole_ms for call in results.calls), strict=False))
    first_token_ms, tokens_per_s = decoding_times(script, passes_ms)
    methods = tuple(
        MethodFigures(
            name=name,
            load_ms=round(results.methods[name].load_ms, 6),
            times_ms=_times_ms(call for call in results.calls if call.method == name),
        )
        for name in dict.fromkeys(call.method for call in results.calls)
        if name in results.methods
    )
    return {"methods": methods, "first_token_ms": first_token_ms, "tokens_per_s": tokens_per_s}


def _times_ms(calls: Iterable[_Call]) -> tuple[float, ...]:
    return tuple(round(ms, 6) for call in calls for ms in call.times_ms)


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
