"""Makes one attempt at one cell on one phone: push, run, pull. It knows nothing of the service."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hexrig.latency import LatencyRequest
from hexrig.observation import Blob, Cause, ExecuteObservation, Executor, Failure, Stage, Tensor, TimedRun
from hexrig.work import Execution, Phone
from hexrig_agent import identity, runner, scripts, transfer
from hexrig_agent.adb import Link, PhoneError
from hexrig_agent.toolchains import Toolchains, folder_of
from hexrig_agent.transfer import HostFile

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
        run_log = timed_run = None
        try:
            with self._timed("push"):
                self._set_up()
            self._stage = Stage.EXECUTE
            with self._timed("execute"):
                failure = self._execute(runner.arguments(self._order.execution))
            with self._timed("pull"):
                run_log = self._read_log("log", with_logcat=failure is not None)
                outputs = () if failure else self._collect()
            if self._latency and not failure:
                timed_run = self._time(self._latency)
        except PhoneError as error:
            outputs, failure = (), Failure(stage=self._stage, cause=Cause.LAB, message=str(error))
        finally:
            self._clean_up()
        if failure:
            self._toolchains.doubt()
        return ExecuteObservation(
            executor=self._phone.executor,
            serial=self._phone.serial,
            outputs=outputs,
            failure=failure,
            lost_phone=self._is_running,
            log=run_log,
            timed_run=timed_run,
            timings_s=self._timings_s,
        )

    def _set_up(self) -> None:
        order, execution = self._order, self._order.execution
        if problem := runner.toolchain_problem(order.android_files) or runner.input_problem(execution):
            raise PhoneError(problem)
        files = dict(order.files)
        for name, text in runner.input_lists(execution, self._latency).items():
            (self._scratch / name).write_bytes(text.encode())
            files[name] = HostFile.at(self._scratch / name)
        cell_bytes = sum(file.blob.size for file in files.values()) + sum(runner.output_sizes(execution).values())
        stock = self._link.shell("making the cell's folder", scripts.open_cell(self._cell, self._toolchain))
        free, present = scripts.parse_stock(stock)
        self._toolchains.install(self._link, order.android_files, present, free, cell_bytes)
        transfer.push_incoming(self._link, self._cell, files)
        self._link.shell("renaming the cell's files", scripts.accept_incoming(self._cell))

    def _execute(self, arguments: Sequence[str]) -> Failure | None:
        timeout_s = self._order.timeout_s
        script = scripts.run(self._cell, self._toolchain, arguments, timeout_s)
        started, self._is_running = time.monotonic(), True
        status = self._link.shell("running the program", script, timeout_s).strip()
        self._is_running = False
        return runner.failure_of(int(status) if status.isdigit() else None, time.monotonic() - started, timeout_s)

    def _read_log(self, name: str, with_logcat: bool) -> Blob:
        return self._keep(name, self._link.shell("reading the log", scripts.read_log(self._cell, with_logcat)))

    def _collect(self) -> tuple[tuple[Tensor, ...], ...]:
        execution = self._order.execution
        folder, wanted = f"{self._cell}/{runner.OUTPUT_FOLDER}", runner.output_sizes(execution)
        sizes, digests = transfer.inspect(self._link, folder, sum(wanted.values()))
        if problem := runner.output_problem(execution, sizes):
            raise PhoneError(problem)
        files = transfer.collect(self._link, folder, wanted, digests, self._scratch)
        self.artifacts |= {file.blob.digest: file.path for file in files.values()}
        # The runner writes an output's memory as it lies, so the file has the program's dim order.
        return tuple(
            tuple(
                Tensor(**output.model_dump(), data=files[runner.output_name(sample, index)].blob)
                for index, output in enumerate(execution.outputs)
            )
            for sample in range(len(execution.samples))
        )

    def _time(self, request: LatencyRequest) -> TimedRun:
        """Times and profiles further runs. If one fails, the cell lacks those figures but keeps its verdict."""
        execution = self._order.execution
        before_c = self._temperature_c()
        self._execute(runner.timing_arguments(execution, request))
        after_c = self._temperature_c()
        timing_log = self._read_log("timing.log", with_logcat=False)
        if b" inference took " not in self.artifacts[timing_log.digest].read_bytes():
            timing_log = self._read_log("timing.logcat", with_logcat=True)
        etdump = None
        if request.per_op and not self._execute(runner.profiling_arguments(execution, request)):
            etdump = self._keep(runner.ETDUMP, self._link.shell("reading the ETDump", scripts.read_etdump(self._cell)))
        return TimedRun(
            request=request, log=timing_log, temperature_before_c=before_c, temperature_after_c=after_c, etdump=etdump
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
