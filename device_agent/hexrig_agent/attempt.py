"""Makes one attempt at one cell on one phone: push, run, pull. It knows nothing of the service."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hexrig.latency import LatencyRequest
from hexrig.observation import Blob, Cause, ExecuteObservation, Executor, Failure, Stage, Tensor, TensorDump, TimedRun
from hexrig.work import Execution, Phone
from hexrig_agent import identity, scripts, transfer
from hexrig_agent.adb import Link, PhoneError
from hexrig_agent.toolchains import Toolchains, folder_of, runner_of
from hexrig_agent.transfer import HostFile
from hexrig_runner.driver import (
    ETDUMP,
    INTERMEDIATES,
    OUTPUT_FOLDER,
    PROGRAM,
    BeyondRunnerError,
    Driver,
    Run,
    RunnerError,
    output_name,
)
from hexrig_runner.endings import Ending
from hexrig_runner.executorch_driver import ExecuTorchDriver
from hexrig_runner.own_driver import OwnDriver

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """An execution, with all of its files on the host under their names on the phone."""

    execution: Execution
    files: Mapping[str, HostFile]
    android_files: Mapping[str, HostFile]
    timeout_s: float
    latency: LatencyRequest | None = None


class Attempt:
    """One run of an order on a phone, in a folder of its own that is removed afterwards."""

    def __init__(self, link: Link, phone: Phone, toolchains: Toolchains, order: Order, scratch: Path) -> None:
        self.artifacts: dict[str, Path] = {}
        """The files in `scratch` that the observation names, by digest."""
        self._link = link
        self._phone = phone
        self._toolchains = toolchains
        self._order = order
        self._scratch = scratch
        self._cell = f"{scripts.CELLS}/{order.execution.cell}-{uuid.uuid4().hex}"
        self._toolchain = folder_of(order.android_files)
        # Times on anything but a Snapdragon are the host's.
        self._latency = order.latency if phone.executor is Executor.DEVICE else None
        self._stage = Stage.SETUP
        self._is_running = False
        self._timings_s: dict[str, float] = {}

    def run(self) -> ExecuteObservation:
        """Pushes the files, runs the program and pulls its outputs.

        A failure of the phone or the runner goes into the observation. Only a cancelled link raises.
        """
        outputs: tuple[tuple[Tensor, ...], ...] = ()
        run_log = timed_run = figures = dump = None
        is_beyond_runner = False
        try:
            with self._timed("push"):
                self._set_up()
            self._stage = Stage.EXECUTE
            with self._timed("execute"):
                ending = self._execute(Run.JUDGED)
            failure, figures = self._driver.failure(ending), self._driver.figures(ending)
            with self._timed("pull"):
                run_log = self._read_log("log", with_logcat=failure is not None)
                outputs = () if failure else self._collect(ending)
                if self._order.execution.intermediate_bytes and not failure:
                    dump = self._collect_dump()
            if self._latency and not failure:
                timed_run = self._time(self._latency)
        except (PhoneError, RunnerError) as error:
            outputs, failure = (), Failure(stage=self._stage, cause=Cause.LAB, message=str(error))
            is_beyond_runner = isinstance(error, BeyondRunnerError)
        finally:
            self._clean_up()
        if failure and not is_beyond_runner:
            self._toolchains.doubt()
        return ExecuteObservation(
            executor=self._phone.executor,
            serial=self._phone.serial,
            outputs=outputs,
            failure=failure,
            lost_phone=self._is_running,
            beyond_runner=is_beyond_runner,
            log=run_log,
            figures=figures,
            timed_run=timed_run,
            dump=dump,
            timings_s=self._timings_s,
        )

    @cached_property
    def _driver(self) -> Driver:
        order = self._order
        kind = OwnDriver if runner_of(order.android_files) == OwnDriver.runner else ExecuTorchDriver
        return kind(order.execution, order.files[PROGRAM].path, self._latency, self._phone.executor is Executor.DEVICE)

    @property
    def _most_output_bytes(self) -> list[int]:
        """The largest size of each file that the run writes."""
        execution = self._order.execution
        return [execution.intermediate_bytes, *(each.nbytes for call in execution.outputs_of_calls() for each in call)]

    def _set_up(self) -> None:
        self._driver.check()
        files = dict(self._order.files)
        for name, text in self._driver.texts().items():
            (self._scratch / name).write_bytes(text.encode())
            files[name] = HostFile.at(self._scratch / name)
        cell_bytes = sum(file.blob.size for file in files.values()) + sum(self._most_output_bytes)
        stock = self._link.shell("making the cell's folder", scripts.open_cell(self._cell, self._toolchain))
        free, present = scripts.parse_stock(stock)
        self._toolchains.install(self._link, self._order.android_files, present, free, cell_bytes)
        transfer.push_incoming(self._link, self._cell, files)
        self._link.shell("renaming the cell's files", scripts.accept_incoming(self._cell))

    def _execute(self, run: Run) -> Ending:
        timeout_s = self._order.timeout_s
        script = scripts.run(self._cell, self._toolchain, self._driver.runner, self._driver.arguments(run), timeout_s)
        started, self._is_running = time.monotonic(), True
        status, results = scripts.parse_ending(self._link.shell("running the program", script, timeout_s))
        self._is_running = False
        return Ending(status, time.monotonic() - started, timeout_s, results)

    def _read_log(self, name: str, with_logcat: bool) -> Blob:
        return self._keep(name, self._link.shell("reading the log", scripts.read_log(self._cell, with_logcat)))

    def _collect(self, ending: Ending) -> tuple[tuple[Tensor, ...], ...]:
        folder = f"{self._cell}/{OUTPUT_FOLDER}"
        sizes, digests = transfer.inspect(self._link, folder, self._most_output_bytes)
        named = [
            {output_name(sample, index): output for index, output in enumerate(outputs)}
            for sample, outputs in enumerate(self._driver.output_types(ending, sizes))
        ]
        wanted = {name: output.nbytes for outputs in named for name, output in outputs.items()}
        files = transfer.collect(self._link, folder, wanted, digests, self._scratch)
        self.artifacts |= {file.blob.digest: file.path for file in files.values()}
        return tuple(
            tuple(Tensor(**output.model_dump(), data=files[name].blob) for name, output in outputs.items())
            for outputs in named
        )

    def _collect_dump(self) -> TensorDump:
        folder = f"{self._cell}/{OUTPUT_FOLDER}"
        sizes, digests = transfer.inspect(self._link, folder, self._most_output_bytes)
        wanted = {name: sizes[name] for name in (ETDUMP, INTERMEDIATES) if name in sizes}
        if wanted.keys() != {ETDUMP, INTERMEDIATES}:
            raise BeyondRunnerError(f"{self._driver.runner} dumps no tensors without ExecuTorch's event tracer")
        files = transfer.collect(self._link, folder, wanted, digests, self._scratch)
        self.artifacts |= {file.blob.digest: file.path for file in files.values()}
        return TensorDump(etdump=files[ETDUMP].blob, intermediates=files[INTERMEDIATES].blob)

    def _time(self, request: LatencyRequest) -> TimedRun:
        """Times and profiles further runs. If one fails, the cell lacks those figures but keeps its verdict."""
        before_c = self._temperature_c()
        figures = self._driver.figures(self._execute(Run.TIMED))
        after_c = self._temperature_c()
        timing_log = self._read_log("timing.log", with_logcat=False)
        # Some builds of ExecuTorch's runner log their times to logcat alone.
        if not figures and b" inference took " not in self.artifacts[timing_log.digest].read_bytes():
            timing_log = self._read_log("timing.logcat", with_logcat=True)
        etdump = None
        if request.per_op and not self._driver.failure(self._execute(Run.PROFILED)):
            etdump = self._keep(ETDUMP, self._link.shell("reading the ETDump", scripts.read_etdump(self._cell)))
        return TimedRun(
            request=request,
            log=timing_log,
            temperature_before_c=before_c,
            temperature_after_c=after_c,
            etdump=etdump,
            figures=figures,
        )

    def _temperature_c(self) -> float | None:
        output = self._link.shell("reading the temperature", identity.VITALS_SCRIPT)
        return identity.parse_vitals(output.decode(errors="replace")).temperature_c

    def _keep(self, name: str, data: bytes) -> Blob:
        (self._scratch / name).write_bytes(data)
        file = HostFile.at(self._scratch / name)
        self.artifacts[file.blob.digest] = file.path
        return file.blob

    def _clean_up(self) -> None:
        try:
            # This is what stops the runner of a cancelled cell, so it cannot be cancelled itself.
            self._link.until(threading.Event()).shell("removing the cell's folder", scripts.close_cell(self._cell))
        except PhoneError as error:
            log.info("%s; the next cell will do it", error)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._timings_s[name] = time.monotonic() - started
